#include "fuzz/stream_double.h"

#include <stdlib.h>

#include "comm/progress.h"
#include "os/clock.h"
#include "transport/remote.h"

/* One end of a stream. It holds what has been sent to it, of which start..sent is unread. */
struct end {
    struct am__stream stream;
    struct stream_double *job;
    struct end *other, *next;
    unsigned char *bytes;
    size_t start, sent;
};

struct stream_double {
    struct am__network network;
    struct scenario scenario;
    struct end *ends;
    size_t bytes_sent;
    bool stirred; /* since the ranks last had their turns */
    am_comm *comms[AM_MAX_RANKS];
};

static void append(struct end *end, const void *bytes, size_t count)
{
    struct stream_double *job = end->job;
    const struct scenario *scenario = &job->scenario;
    end->bytes = realloc(end->bytes, end->sent + count);
    CHECK(end->bytes);
    memcpy(end->bytes + end->sent, bytes, count);
    if (scenario->tamper)
        scenario->tamper(end->bytes + end->sent, count, job->bytes_sent, scenario->context);
    end->sent += count;
    job->bytes_sent += count;
}

static ssize_t send_to_other(struct am__stream *stream, const struct iovec *pieces, int count)
{
    struct end *other = ((struct end *)stream)->other;
    size_t before = other->sent;
    for (int i = 0; i < count; i++)
        if (pieces[i].iov_len)
            append(other, pieces[i].iov_base, pieces[i].iov_len);
    other->job->stirred = true;
    return (ssize_t)(other->sent - before);
}

static ssize_t receive(struct am__stream *stream, void *to, size_t room)
{
    struct end *end = (struct end *)stream;
    size_t count = am__min(room, end->sent - end->start);
    if (!count)
        return 0;
    memcpy(to, end->bytes + end->start, count);
    end->start += count;
    if (end->start == end->sent)
        end->start = end->sent = 0;
    end->job->stirred = true;
    return (ssize_t)count;
}

static void never_arm(struct am__stream *stream, bool receiving, bool sending)
{
    (void)stream, (void)receiving, (void)sending;
    check_failed(HERE, "a rank of the double must not sleep");
}

/* The double frees both ends. */
static void keep_open(struct am__stream *stream)
{
    (void)stream;
}

static struct end *open_end(struct stream_double *job, struct am__connection *conn)
{
    static const struct am__stream_ops ops = {
        .send = send_to_other, .receive = receive, .arm = never_arm, .close = keep_open};
    struct end *end = allocate(sizeof *end);
    *end = (struct end){{.ops = &ops}, job, .next = job->ends};
    job->ends = end;
    am__connection_established(conn, &end->stream);
    return end;
}

static void dial(struct am__network *network, struct am__connection *conn)
{
    struct stream_double *job = (struct stream_double *)network;
    struct am__link *callee = &job->comms[conn->peer]->link;
    struct am__connection *called =
        am__incoming_connection(callee, conn->link->rank, (int)conn->channel);
    CHECK(called);
    struct end *near = open_end(job, conn), *remote = open_end(job, called);
    near->other = remote;
    remote->other = near;
    job->stirred = true;
}

static void register_link(struct am__network *network, struct am__link *link)
{
    (void)network, (void)link;
}

static void unregister_link(struct am__network *network, struct am__link *link)
{
    (void)network;
    am__close_connections(link);
}

static void need(struct am__network *network, struct am__link *link, int peer)
{
    (void)network, (void)link, (void)peer;
}

static void send_nothing(struct am__network *network, int process,
                         const struct am__control_message *message)
{
    (void)network, (void)process, (void)message;
}

static void open_host(struct stream_double *job, struct am__arena *arena,
                      const struct am__peer_info *peers, int first)
{
    const struct scenario *scenario = &job->scenario;
    int ranks = (int)am__min((size_t)scenario->ranks_per_host, (size_t)(scenario->size - first));
    struct am__segment_desc desc = {.params = {.core_cache = 1 << 20,
                                               .last_cache = 32 << 20,
                                               .chunk_limit = scenario->chunk_bytes},
                                    .size = scenario->size,
                                    .local_size = ranks};
    struct am__remote_desc span = {&job->network, peers};
    struct am__settings settings = {.timeout = AM__NEVER};
    struct am__mapping *segment;
    CHECK_OK(am__segment_create(&desc, arena, NULL, &segment));
    for (int rank = first; rank < first + ranks; rank++) {
        struct am__link link;
        CHECK_OK(am__link_attach(&link, arena, &desc, rank, &span));
        CHECK_OK(am__link_complete(&link));
        CHECK_OK(am__comm_create(&link, &settings, NULL, NULL, &job->comms[rank]));
    }
    am__arena_unmap(arena, segment);
}

struct stream_double *double_open(struct scenario scenario)
{
    static const struct am__network_ops ops = {register_link, unregister_link, dial, .need = need,
                                               .send = send_nothing};
    struct stream_double *job = allocate(sizeof *job);
    job->network = (struct am__network){&ops, "double", .lock = PTHREAD_MUTEX_INITIALIZER};
    job->scenario = scenario;
    struct am__peer_info *peers = allocate((size_t)scenario.size * sizeof *peers);
    for (int rank = 0; rank < scenario.size; rank++)
        peers[rank] =
            (struct am__peer_info){.process = rank, .host = rank / scenario.ranks_per_host};
    struct am__arena *arena;
    CHECK_OK(am__arena_create(1, &arena));
    for (int first = 0; first < scenario.size; first += scenario.ranks_per_host)
        open_host(job, arena, peers, first);
    am__arena_drop(arena);
    free(peers);
    return job;
}

void double_close(struct stream_double *job)
{
    for (int rank = 0; rank < job->scenario.size; rank++)
        am_comm_destroy(job->comms[rank]);
    for (struct end *end = job->ends, *next; end; end = next) {
        next = end->next;
        free(end->bytes);
        free(end);
    }
    free(job);
}

am_comm *double_comm(const struct stream_double *job, int rank)
{
    return job->comms[rank];
}

void double_settle(struct stream_double *job)
{
    do {
        job->stirred = false;
        for (int rank = 0; rank < job->scenario.size; rank++)
            while (am__progress(job->comms[rank]))
                job->stirred = true;
    } while (job->stirred);
}
