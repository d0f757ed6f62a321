#include "transport/tcp.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "net/connection_manager.h"
#include "os/socket.h"

enum { IDLE_SECONDS = 2 }; /* before the first probe; then one goes each second */

enum { FIRST_SPILL_BYTES = 16 << 10 };

/* The bytes start..end have been taken from the socket, and wait for the owner. */
struct spill {
    char *bytes;
    size_t start, end, room;
};

struct tcp_stream {
    struct am__stream stream;
    int socket, epoll;
    uint64_t tag;

    pthread_mutex_t lock; /* for reading the socket, arming it, and all below */
    uint32_t wanted;      /* the events that the owner waits for */
    bool ended, broke;
    bool absorbing, absorbed;
    struct spill spill;
};

static void set(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

void am__tcp_watch(int socket)
{
    set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set(socket, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
    set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, AM__LONGEST_SILENCE / AM__MILLISECOND);
}

int64_t am__tcp_silence(int socket)
{
    struct tcp_info info = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return (int64_t)am__min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * AM__MILLISECOND;
}

void am__tcp_reset_on_close(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

int am__tcp_connect(const struct am__address *address)
{
    struct sockaddr_storage name;
    socklen_t length = am__to_sockaddr(address, &name);
    int socket = am__open_socket(name.ss_family);
    if (socket < 0)
        return -1;
    am__tcp_watch(socket);
    /* Lets a listener bind a port that this socket happens to be given. */
    set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (connect(socket, (struct sockaddr *)&name, length) == 0 || errno == EINPROGRESS) {
        /* With nobody listening there, TCP can connect a socket to itself. */
        struct am__address own = am__local_address(socket);
        if (memcmp(&own, address, sizeof own) != 0)
            return socket;
        errno = ECONNREFUSED;
    }
    am__close(socket);
    return -1;
}

static ssize_t outcome(ssize_t bytes)
{
    return bytes >= 0                                                                 ? bytes
           : errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM ? 0
                                                                                      : AM__ENDED;
}

static ssize_t tcp_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    int socket = ((struct tcp_stream *)stream)->socket;
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    return outcome(count == 1 ? send(socket, pieces->iov_base, pieces->iov_len, MSG_NOSIGNAL)
                              : sendmsg(socket, &message, MSG_NOSIGNAL));
}

static ssize_t read_socket(struct tcp_stream *tcp, void *to, size_t room)
{
    ssize_t bytes = tcp->ended ? 0 : recv(tcp->socket, to, room, 0);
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

/* The owner and the thread that absorbs share the socket's one entry in the epoll set. */
static void await_events(struct tcp_stream *tcp)
{
    uint32_t events = tcp->wanted | (tcp->absorbing ? EPOLLIN : 0);
    am__await(tcp->epoll, tcp->socket, EPOLLONESHOT | events, tcp->tag);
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
    am__close_in(tcp->epoll, tcp->socket);
    pthread_mutex_destroy(&tcp->lock);
    free(tcp->spill.bytes);
    free(tcp);
}

/* The kernel goes on sending after a close, but gives up on a reader that is minutes late, and goes
 * with the network namespace of a container. The end of the stream counts as a byte. */
static size_t tcp_finish(struct am__stream *stream)
{
    int socket = ((struct tcp_stream *)stream)->socket, unacknowledged = 0;
    if (shutdown(socket, SHUT_WR) != 0 || ioctl(socket, TIOCOUTQ, &unacknowledged) != 0)
        return 0;
    return (size_t)unacknowledged;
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
        set(tcp->socket, IPPROTO_TCP, TCP_QUICKACK, 1); /* the other end waits for it */
        tcp->absorbing = bytes == 0;
        tcp->absorbed = !tcp->absorbing;
        tcp->wanted = 0; /* the caller wakes the owner, who arms it anew */
        if (tcp->absorbing)
            await_events(tcp);
    }
    pthread_mutex_unlock(&tcp->lock);
}

struct am__stream *am__tcp_stream(int socket, int epoll, uint64_t tag)
{
    static const struct am__stream_ops ops = {tcp_send,  tcp_receive, NULL,      tcp_arm,
                                              tcp_close, tcp_finish,  tcp_absorb};
    struct tcp_stream *tcp = malloc(sizeof *tcp);
    if (!tcp) {
        am__close(socket);
        return NULL;
    }
    /* That timeout would also fire on a receiver that is merely slow. The probes stay, or a
     * firewall might forget an idle connection. */
    set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
    set(socket, IPPROTO_TCP, TCP_KEEPCNT, AM__LONGEST_SILENCE / AM__SECOND - IDLE_SECONDS);
    *tcp = (struct tcp_stream){.stream.ops = &ops, .socket = socket, .epoll = epoll, .tag = tag};
    pthread_mutex_init(&tcp->lock, NULL);
    return &tcp->stream;
}
