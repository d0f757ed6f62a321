#include "support/simulated_network.h"

#include <stdlib.h>

#include "comm/progress.h"
#include "os/clock.h"
#include "support/rng.h"
#include "transport/remote.h"

enum { WINDOW = 4 << 20, SEEDED_WINDOW = 1500 };

/* One end of a stream. It holds what has been sent to it, of which start..arrived can be read. */
struct end {
    struct am__stream stream;
    struct simulation *simulation;
    struct end *other, *next;
    int rank;
    unsigned char *bytes;
    size_t start, arrived, sent;
};

struct simulation {
    struct am__network network;
    struct scenario scenario;
    struct rng rng;
    struct end *ends;
    size_t bytes_sent;
    bool stirred; /* since the last tick */
    am_comm *comms[AM_MAX_RANKS];
    struct usage_of_network usage[AM_MAX_RANKS];
};

static size_t some_of(struct simulation *simulation, size_t bytes)
{
    struct rng *rng = &simulation->rng;
    bool cut = bytes && simulation->scenario.seed && one_in(rng, 2);
    return cut ? 1 + (size_t)random_below(rng, (int)bytes) : bytes;
}

static void append(struct end *end, const void *bytes, size_t count)
{
    struct simulation *simulation = end->simulation;
    const struct scenario *scenario = &simulation->scenario;
    end->bytes = realloc(end->bytes, end->sent + count);
    CHECK(end->bytes);
    memcpy(end->bytes + end->sent, bytes, count);
    if (scenario->tamper)
        scenario->tamper(end->bytes + end->sent, count, simulation->bytes_sent, scenario->context);
    end->sent += count;
    simulation->bytes_sent += count;
}

static ssize_t send_to_other(struct am__stream *stream, const struct iovec *pieces, int count)
{
    struct end *own = (struct end *)stream, *other = own->other;
    struct simulation *simulation = own->simulation;
    size_t window = simulation->scenario.seed ? SEEDED_WINDOW : WINDOW, taken = 0;
    size_t room = some_of(simulation, window - (other->sent - other->start));
    for (int i = 0; i < count; i++) {
        size_t part = am__min(pieces[i].iov_len, room - taken);
        if (part)
            append(other, pieces[i].iov_base, part);
        taken += part;
    }
    simulation->usage[own->rank].bytes_sent += taken;
    simulation->stirred |= taken > 0;
    return (ssize_t)taken;
}

static ssize_t receive(struct am__stream *stream, void *to, size_t room)
{
    struct end *end = (struct end *)stream;
    size_t count = some_of(end->simulation, am__min(room, end->arrived - end->start));
    if (!count)
        return 0;
    memcpy(to, end->bytes + end->start, count);
    end->start += count;
    if (end->start == end->sent)
        end->start = end->arrived = end->sent = 0;
    end->simulation->stirred = true;
    return (ssize_t)count;
}

static void never_arm(struct am__stream *stream, bool receiving, bool sending)
{
    (void)stream, (void)receiving, (void)sending;
    check_failed(HERE, "a simulated rank must not sleep");
}

/* The simulation frees both ends. */
static void keep_open(struct am__stream *stream)
{
    (void)stream;
}

static struct end *open_end(struct simulation *simulation, struct am__connection *conn)
{
    static const struct am__stream_ops ops = {
        .send = send_to_other, .receive = receive, .arm = never_arm, .close = keep_open};
    struct end *end = allocate(sizeof *end);
    *end =
        (struct end){{.ops = &ops}, simulation, .next = simulation->ends, .rank = conn->link->rank};
    simulation->ends = end;
    simulation->usage[end->rank].sockets++;
    am__connection_established(conn, &end->stream);
    return end;
}

static void dial(struct am__network *network, struct am__connection *conn)
{
    struct simulation *simulation = (struct simulation *)network;
    struct am__link *callee = &simulation->comms[conn->peer]->link;
    struct am__connection *called =
        am__incoming_connection(callee, conn->link->rank, (int)conn->channel);
    CHECK(called);
    struct end *near = open_end(simulation, conn), *remote = open_end(simulation, called);
    near->other = remote;
    remote->other = near;
    simulation->stirred = true;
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

static void open_host(struct simulation *simulation, struct am__arena *arena,
                      const struct am__peer_info *peers, int first)
{
    const struct scenario *scenario = &simulation->scenario;
    int ranks = (int)am__min((size_t)scenario->ranks_per_host, (size_t)(scenario->size - first));
    struct am__segment_desc desc = {
        .params = {1 << 20, AM__AUTOMATIC, 32 << 20, scenario->chunk_bytes},
        .size = scenario->size,
        .local_size = ranks};
    struct am__remote_desc span = {&simulation->network, peers};
    struct am__settings settings = {.timeout = AM__NEVER};
    struct am__mapping *segment;
    CHECK_OK(am__segment_create(&desc, arena, NULL, &segment));
    for (int rank = first; rank < first + ranks; rank++) {
        struct am__link link;
        CHECK_OK(am__link_attach(&link, arena, &desc, rank, &span));
        CHECK_OK(am__comm_create(&link, &settings, NULL, NULL, &simulation->comms[rank]));
    }
    am__arena_unmap(arena, segment);
}

struct simulation *simulation_open(struct scenario scenario)
{
    static const struct am__network_ops ops = {register_link, unregister_link, dial, .need = need,
                                               .send = send_nothing};
    struct simulation *simulation = allocate(sizeof *simulation);
    simulation->network = (struct am__network){&ops, "simulated", PTHREAD_MUTEX_INITIALIZER};
    simulation->scenario = scenario;
    simulation->rng.state = scenario.seed;
    struct am__peer_info *peers = allocate((size_t)scenario.size * sizeof *peers);
    for (int rank = 0; rank < scenario.size; rank++)
        peers[rank] =
            (struct am__peer_info){.process = rank, .host = rank / scenario.ranks_per_host};
    struct am__arena *arena;
    CHECK_OK(am__arena_create(1, &arena));
    for (int first = 0; first < scenario.size; first += scenario.ranks_per_host)
        open_host(simulation, arena, peers, first);
    am__arena_drop(arena);
    free(peers);
    return simulation;
}

void simulation_close(struct simulation *simulation)
{
    for (int rank = 0; rank < simulation->scenario.size; rank++)
        am_comm_destroy(simulation->comms[rank]);
    for (struct end *end = simulation->ends, *next; end; end = next) {
        next = end->next;
        free(end->bytes);
        free(end);
    }
    free(simulation);
}

am_comm *simulated_comm(const struct simulation *simulation, int rank)
{
    return simulation->comms[rank];
}

struct usage_of_network simulated_usage(const struct simulation *simulation, int rank)
{
    return simulation->usage[rank];
}

static void run_until_all_wait(struct simulation *simulation)
{
    do {
        simulation->stirred = false;
        for (int rank = 0; rank < simulation->scenario.size; rank++)
            while (am__progress(simulation->comms[rank]))
                simulation->stirred = true;
    } while (simulation->stirred);
}

/* Returns whether anything was on its way. */
static bool tick(struct simulation *simulation)
{
    bool busy = false;
    for (struct end *end = simulation->ends; end; end = end->next) {
        busy |= end->arrived < end->sent;
        if (!simulation->scenario.seed || one_in(&simulation->rng, 3))
            end->arrived = end->sent;
    }
    return busy;
}

int simulation_settle(struct simulation *simulation)
{
    int ticks = 0;
    for (run_until_all_wait(simulation); tick(simulation); ticks++)
        run_until_all_wait(simulation);
    return ticks;
}
