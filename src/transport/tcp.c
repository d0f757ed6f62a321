#include "transport/tcp.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "os/socket.h"

enum { FIRST_SPILL_BYTES = 16 << 10 };

/* The bytes start..end have been taken from the socket, and wait for the owner. */
struct spill {
    char *bytes;
    size_t start, end, room;
};

struct tcp_stream {
    struct am__stream stream;
    int socket, poller;
    uint64_t tag;

    pthread_mutex_t lock; /* for reading the socket, arming it, and all below */
    uint32_t wanted;      /* the events that the owner waits for */
    bool ended, broke;
    bool absorbing, absorbed;
    struct spill spill;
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

static ssize_t tcp_receive(struct am__stream *stream, void *to, size_t room)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    struct spill *spill = &tcp->spill;
    pthread_mutex_lock(&tcp->lock);
    size_t held = am__min(spill->end - spill->start, room);
    if (held)
        memcpy(to, spill->bytes + spill->start, held);
    spill->start += held;
    ssize_t bytes = held ? (ssize_t)held : read_socket(tcp, to, room);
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
    free(tcp->spill.bytes);
    free(tcp);
}

/* The kernel goes on sending after a close, but gives up on a reader that is minutes late, and goes
 * with the network namespace of a container. */
static size_t tcp_finish(struct am__stream *stream)
{
    return am__finish_sending(((struct tcp_stream *)stream)->socket);
}

static bool make_room(struct spill *spill)
{
    if (spill->end < spill->room)
        return true;
    size_t room = spill->room ? 2 * spill->room : FIRST_SPILL_BYTES;
    char *bytes = realloc(spill->bytes, room);
    if (bytes)
        *spill = (struct spill){bytes, spill->start, spill->end, room};
    return bytes;
}

/* What comes is bounded by the two kernels' buffers, as the other end writes no more. */
static void tcp_absorb(struct am__stream *stream)
{
    struct tcp_stream *tcp = (struct tcp_stream *)stream;
    struct spill *spill = &tcp->spill;
    pthread_mutex_lock(&tcp->lock);
    if (!tcp->absorbed) {
        ssize_t bytes = 1;
        while (bytes > 0 && make_room(spill)) {
            bytes = read_socket(tcp, spill->bytes + spill->end, spill->room - spill->end);
            spill->end += bytes > 0 ? (size_t)bytes : 0;
        }
        if (!spill->end) {
            free(spill->bytes);
            *spill = (struct spill){0};
        }
        am__acknowledge_now(tcp->socket); /* the other end waits for it */
        tcp->absorbing = bytes == 0;
        tcp->absorbed = !tcp->absorbing;
        tcp->wanted = 0; /* the caller wakes the owner, who arms it anew */
        if (tcp->absorbing)
            await_events(tcp);
    }
    pthread_mutex_unlock(&tcp->lock);
}

struct am__stream *am__tcp_stream(int socket, int poller, uint64_t tag)
{
    static const struct am__stream_ops ops = {tcp_send,  tcp_receive, NULL,      tcp_arm,
                                              tcp_close, tcp_finish,  tcp_absorb};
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
