#include "transport/tcp.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

enum { SPILL_BYTES = 32 << 10, READS_IN_A_TURN = 32 };

/* The bytes start..end have been taken from the socket, and wait for the owner. */
struct spill {
    struct spill *next;
    size_t start, end;
    char bytes[SPILL_BYTES];
};

struct tcp_stream {
    struct am__stream stream;
    int socket, poller;
    uint64_t tag;

    pthread_mutex_t lock; /* for reading the socket, arming it, and all below */
    uint32_t wanted;      /* the events that the owner waits for */
    bool ended, broke;
    enum am__absorption absorbing; /* 0 if it is not */
    struct spill *first, *last;    /* none is empty */
};

static ssize_t outcome(ssize_t bytes)
{
    return bytes >= 0                                                                 ? bytes
           : errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM ? 0
                                                                                      : AM__ENDED;
}

static ssize_t tcp_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    return outcome(am__send_pieces(((struct tcp_stream *)stream)->socket, pieces, count));
}

static ssize_t read_socket(struct tcp_stream *tcp, void *to, size_t room)
{
    ssize_t bytes = tcp->ended ? 0 : am__receive_some(tcp->socket, to, room);
    tcp->broke |= bytes < 0 && outcome(bytes) == AM__ENDED;
    tcp->ended = bytes == 0 || tcp->broke;
    return tcp->ended ? AM__ENDED : outcome(bytes);
}

static void drop_spill(struct tcp_stream *tcp)
{
    struct spill *spill = tcp->first;
    tcp->first = spill->next;
    free(spill);
}

static ssize_t read_spill(struct tcp_stream *tcp, void *to, size_t room)
{
    struct spill *spill = tcp->first;
    size_t bytes = am__min(spill->end - spill->start, room);
    memcpy(to, spill->bytes + spill->start, bytes);
    spill->start += bytes;
    if (spill->start == spill->end)
        drop_spill(tcp);
    return (ssize_t)bytes;
}

static ssize_t tcp_receive(struct am__stream *stream, void *to, size_t room)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    pthread_mutex_lock(&tcp->lock);
    if (tcp->absorbing == AM__UNTIL_READ)
        tcp->absorbing = 0;
    ssize_t bytes = tcp->first ? read_spill(tcp, to, room) : read_socket(tcp, to, room);
    stream->truncated = bytes == AM__ENDED && tcp->broke;
    pthread_mutex_unlock(&tcp->lock);
    return bytes;
}

/* The owner and the thread that absorbs share the socket's one entry in the poller. */
static void await_events(struct tcp_stream *tcp)
{
    uint32_t events = tcp->wanted | (tcp->absorbing ? EPOLLIN : 0);
    am__poller_set(tcp->poller, tcp->socket, EPOLLONESHOT | events, tcp->tag);
}

static void tcp_arm(struct am__stream *stream, bool receiving, bool sending)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    pthread_mutex_lock(&tcp->lock);
    tcp->wanted = (receiving ? EPOLLIN : 0) | (sending ? EPOLLOUT : 0);
    await_events(tcp);
    pthread_mutex_unlock(&tcp->lock);
}

static void tcp_close(struct am__stream *stream)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    am__close_polled(tcp->poller, tcp->socket);
    pthread_mutex_destroy(&tcp->lock);
    while (tcp->first)
        drop_spill(tcp);
    free(tcp);
}

/* The kernel goes on sending after a close, but gives up on a reader that is minutes late, and goes
 * with the network namespace of a container. */
static size_t tcp_finish(struct am__stream *stream)
{
    return am__finish_sending(((struct tcp_stream *)stream)->socket);
}

/* As read_socket. A lack of memory gives AM__ENDED, and leaves the bytes in the socket. */
static ssize_t spill_some(struct tcp_stream *tcp)
{
    bool has_room = tcp->first && tcp->last->end < SPILL_BYTES;
    struct spill *spill = has_room ? tcp->last : malloc(sizeof *spill);
    if (!spill)
        return AM__ENDED;
    if (!has_room) {
        spill->next = NULL;
        spill->start = spill->end = 0;
    }
    ssize_t bytes = read_socket(tcp, spill->bytes + spill->end, SPILL_BYTES - spill->end);
    spill->end += bytes > 0 ? (size_t)bytes : 0;
    if (!has_room && bytes > 0) {
        *(tcp->first ? &tcp->last->next : &tcp->first) = spill;
        tcp->last = spill;
    } else if (!has_room) {
        free(spill);
    }
    return bytes;
}

/* The sender bounds what comes: one that leaves writes no more, and messages have a budget. */
static bool tcp_absorb(struct am__stream *stream, enum am__absorption how_long)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    pthread_mutex_lock(&tcp->lock);
    if (how_long > tcp->absorbing && !tcp->ended)
        tcp->absorbing = how_long;
    if (tcp->absorbing) {
        ssize_t bytes = 1;
        for (int reads = 0; reads < READS_IN_A_TURN && bytes > 0; reads++)
            bytes = spill_some(tcp);
        am__acknowledge_now(tcp->socket); /* the other end waits for it */
        tcp->wanted = 0;                  /* the caller wakes the owner, who arms it anew */
        if (bytes == AM__ENDED)
            tcp->absorbing = 0;
        else
            await_events(tcp);
    }
    bool goes_on = tcp->absorbing;
    pthread_mutex_unlock(&tcp->lock);
    return goes_on;
}

static int64_t tcp_round_trip(struct am__stream *stream)
{
    return am__tcp_round_trip(((struct tcp_stream *)stream)->socket);
}

struct am__stream *am__tcp_stream(int socket, int poller, uint64_t tag)
{
    static const struct am__stream_ops ops = {tcp_send,  tcp_receive, NULL,       tcp_arm,
                                              tcp_close, tcp_finish,  tcp_absorb, tcp_round_trip};
    struct tcp_stream *tcp = malloc(sizeof *tcp);
    if (!tcp) {
        am__close(socket);
        return NULL;
    }
    am__allow_slow_reader(socket);
    *tcp = (struct tcp_stream){.stream.ops = &ops, .socket = socket, .poller = poller, .tag = tag};
    pthread_mutex_init(&tcp->lock, NULL);
    return &tcp->stream;
}
