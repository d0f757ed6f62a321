/* The am__stream functions of a UCX connection.
 *
 * Bytes have settled when they are in the other process's memory. So when the TCP connection on
 * which the two ends met ends, nothing that matters is in flight, and no closing message is
 * needed. */
#include <string.h>

#include "os/clock.h"
#include "transport/ucx/active_message.h"
#include "transport/ucx/peer.h"

enum { CREDIT_WORTH_GIVING = WINDOW / 4, MOST_LAST_POLLS = 64 };

struct cursor {
    const struct iovec *piece;
    size_t at;
};

static struct connection *lock(struct am__stream *stream)
{
    struct connection *conn = AM__ITEM(stream, struct connection, stream);
    pthread_mutex_lock(&conn->worker->lock);
    return conn;
}

static void unlock(const struct connection *conn)
{
    pthread_mutex_unlock(&conn->worker->lock);
}

/* A look at the TCP connection is a system call, so a spinning owner makes one in each tick of the
 * clock. */
static bool tcp_has_ended(struct connection *conn)
{
    int64_t now = am__coarse_now();
    if (now == conn->tcp_checked)
        return false;
    conn->tcp_checked = now;
    char ignored[64];
    struct am__stream *tcp = conn->end.tcp;
    return tcp->ops->receive(tcp, ignored, sizeof ignored) == AM__ENDED;
}

/* When the TCP connection ends, what has reached this host is still taken, settled or not. */
static void progress(struct connection *conn)
{
    if (conn->ended)
        return;
    worker_progress(conn->worker);
    if (!tcp_has_ended(conn))
        return;
    for (int polls = 0; polls < MOST_LAST_POLLS && worker_progress(conn->worker);)
        polls++;
    connection_end(conn);
}

static void gather(struct cursor *from, char *to, size_t bytes)
{
    while (bytes > 0) {
        size_t some = am__min(bytes, from->piece->iov_len - from->at);
        if (some > 0)
            memcpy(to, (const char *)from->piece->iov_base + from->at, some);
        to += some;
        bytes -= some;
        from->at += some;
        if (from->at == from->piece->iov_len)
            *from = (struct cursor){from->piece + 1, 0};
    }
}

static bool find_room(struct connection *conn, size_t bytes)
{
    if (!connection_has_room(conn, bytes))
        progress(conn);
    return !conn->ended && connection_has_room(conn, bytes);
}

static ssize_t stream_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    size_t total = 0, sent = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    struct cursor from = {pieces, 0};
    struct connection *conn = lock(stream);
    while (sent < am__min(total, WINDOW)) {
        size_t bytes = am__min(total - sent, LARGEST_BUFFER);
        if (!find_room(conn, bytes))
            break;
        struct buffer *buffer = buffer_take(&conn->worker->pool, bytes);
        if (buffer)
            gather(&from, buffer->data, bytes);
        send_data(conn, buffer);
        sent += bytes;
    }
    conn->out.stalled = sent < total;
    ssize_t result = conn->ended ? AM__ENDED : (ssize_t)sent;
    unlock(conn);
    return result;
}

static size_t read_buffers(struct connection *conn, char *to, size_t room)
{
    size_t got = 0;
    while (got < room && !am__list_empty(&conn->in.ready)) {
        struct buffer *buffer = buffer_at(conn->in.ready.next);
        size_t some = am__min(room - got, buffer->bytes - buffer->read);
        memcpy(to + got, buffer->data + buffer->read, some);
        got += some;
        buffer->read += some;
        if (buffer->read == buffer->bytes) {
            conn->in.read += room_for(buffer->bytes);
            conn->in.freed = am__max(conn->in.freed, conn->in.read);
            buffer_return(&conn->worker->pool, buffer);
        }
    }
    return got;
}

static ssize_t stream_receive(struct am__stream *stream, void *to, size_t room)
{
    struct connection *conn = lock(stream);
    conn->in.absorbing = false;
    if (am__list_empty(&conn->in.ready))
        progress(conn);
    bool over = conn->ended && am__list_empty(&conn->in.ready);
    size_t got = read_buffers(conn, to, room);
    if (!conn->ended && conn->in.freed - conn->in.reported >= CREDIT_WORTH_GIVING)
        send_credit(conn);
    unlock(conn);
    return over ? AM__ENDED : (ssize_t)got;
}

static bool stream_settled(struct am__stream *stream)
{
    struct connection *conn = lock(stream);
    if (!connection_is_settled(conn))
        progress(conn);
    bool settled = connection_is_settled(conn);
    conn->out.settling = !settled;
    unlock(conn);
    return settled;
}

static void stream_arm(struct am__stream *stream, bool receiving, bool sending)
{
    if (!receiving && !sending)
        return;
    struct connection *conn = lock(stream);
    conn->wakes_for_receiving |= receiving;
    conn->wakes_for_sending |= sending;
    conn->tcp_checked = 0;
    connection_notify(conn);
    worker_prepare_sleep(conn->worker);
    unlock(conn);
    conn->end.tcp->ops->arm(conn->end.tcp, true, false);
}

static void stream_close(struct am__stream *stream)
{
    struct connection *conn = lock(stream);
    struct worker *worker = conn->worker;
    struct am__stream *tcp = conn->end.tcp;
    connection_destroy(conn);
    pthread_mutex_unlock(&worker->lock);
    tcp->ops->close(tcp);
}

/* The worker's thread does the rest. One that leaves has settled, and so needs no room. */
static bool stream_absorb(struct am__stream *stream, enum am__absorption how_long)
{
    if (how_long != AM__UNTIL_READ)
        return false;
    struct connection *conn = lock(stream);
    conn->in.absorbing = true;
    conn->in.freed = conn->in.used;
    if (!conn->ended && conn->in.freed > conn->in.reported)
        send_credit(conn);
    unlock(conn);
    return false;
}

static const struct am__stream_ops ops = {.send = stream_send,
                                          .receive = stream_receive,
                                          .settled = stream_settled,
                                          .arm = stream_arm,
                                          .close = stream_close,
                                          .absorb = stream_absorb};

struct am__stream *stream_open(void *fabric, const struct am__fabric_end *end)
{
    struct worker *worker = fabric;
    pthread_mutex_lock(&worker->lock);
    struct peer *peer = peer_at(worker, end->peer_address);
    struct connection *conn = connection_find(worker, end->tag_in);
    if (peer && !conn)
        conn = connection_create(worker, end->tag_in);
    bool opens = peer && conn && !conn->peer;
    if (opens) {
        conn->stream.ops = &ops;
        conn->end = *end;
        conn->peer = peer;
        conn->ended |= *peer->failure != '\0';
    }
    pthread_mutex_unlock(&worker->lock);
    return opens ? &conn->stream : NULL;
}
