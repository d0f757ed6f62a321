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
    struct connection *connection = AM__ITEM(stream, struct connection, stream);
    pthread_mutex_lock(&connection->worker->lock);
    return connection;
}

static void unlock(const struct connection *connection)
{
    pthread_mutex_unlock(&connection->worker->lock);
}

/* A look at the TCP connection is a system call, so a spinning owner makes one in each tick of the
 * clock. */
static bool tcp_has_ended(struct connection *connection)
{
    int64_t now = am__coarse_now();
    if (now == connection->tcp_checked)
        return false;
    connection->tcp_checked = now;
    char ignored[64];
    struct am__stream *tcp = connection->end.line;
    return tcp->ops->receive(tcp, ignored, sizeof ignored) == AM__ENDED;
}

/* When the TCP connection ends, what has reached this host is still taken, settled or not. */
static void progress(struct connection *connection)
{
    if (connection->ended)
        return;
    worker_progress(connection->worker);
    if (!tcp_has_ended(connection))
        return;
    for (int polls = 0; polls < MOST_LAST_POLLS && worker_progress(connection->worker);)
        polls++;
    connection_end(connection);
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

static bool find_room(struct connection *connection, size_t bytes)
{
    if (!connection_has_room(connection, bytes))
        progress(connection);
    return !connection->ended && connection_has_room(connection, bytes);
}

static ssize_t stream_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    size_t total = 0, sent = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    struct cursor from = {pieces, 0};
    struct connection *connection = lock(stream);
    while (sent < am__min(total, WINDOW)) {
        size_t bytes = am__min(total - sent, LARGEST_BUFFER);
        if (!find_room(connection, bytes))
            break;
        struct buffer *buffer = buffer_take(&connection->worker->pool, bytes);
        if (buffer)
            gather(&from, buffer->data, bytes);
        send_data(connection, buffer);
        sent += bytes;
    }
    connection->out.stalled = sent < total;
    ssize_t result = connection->ended ? AM__ENDED : (ssize_t)sent;
    unlock(connection);
    return result;
}

static size_t read_buffers(struct connection *connection, char *to, size_t room)
{
    size_t got = 0;
    while (got < room && !am__list_empty(&connection->in.ready)) {
        struct buffer *buffer = buffer_at(connection->in.ready.next);
        size_t some = am__min(room - got, buffer->bytes - buffer->read);
        memcpy(to + got, buffer->data + buffer->read, some);
        got += some;
        buffer->read += some;
        if (buffer->read == buffer->bytes) {
            connection->in.freed += room_for(buffer->bytes);
            buffer_return(&connection->worker->pool, buffer);
        }
    }
    return got;
}

static ssize_t stream_receive(struct am__stream *stream, void *to, size_t room)
{
    struct connection *connection = lock(stream);
    if (am__list_empty(&connection->in.ready))
        progress(connection);
    bool over = connection->ended && am__list_empty(&connection->in.ready);
    size_t got = read_buffers(connection, to, room);
    if (!connection->ended && connection->in.freed - connection->in.reported >= CREDIT_WORTH_GIVING)
        send_credit(connection);
    unlock(connection);
    return over ? AM__ENDED : (ssize_t)got;
}

static bool stream_settled(struct am__stream *stream)
{
    struct connection *connection = lock(stream);
    if (!connection_is_settled(connection))
        progress(connection);
    bool settled = connection_is_settled(connection);
    connection->out.settling = !settled;
    unlock(connection);
    return settled;
}

static void stream_arm(struct am__stream *stream, bool receiving, bool sending)
{
    if (!receiving && !sending)
        return;
    struct connection *connection = lock(stream);
    connection->wakes_for_receiving |= receiving;
    connection->wakes_for_sending |= sending;
    connection->tcp_checked = 0;
    connection_notify(connection);
    worker_prepare_sleep(connection->worker);
    unlock(connection);
    connection->end.line->ops->arm(connection->end.line, true, false);
}

static void stream_close(struct am__stream *stream)
{
    struct connection *connection = lock(stream);
    struct worker *worker = connection->worker;
    struct am__stream *tcp = connection->end.line;
    connection_destroy(connection);
    pthread_mutex_unlock(&worker->lock);
    tcp->ops->close(tcp);
}

static const struct am__stream_ops ops = {.send = stream_send,
                                          .receive = stream_receive,
                                          .settled = stream_settled,
                                          .arm = stream_arm,
                                          .close = stream_close};

struct am__stream *stream_open(void *fabric, const struct am__fabric_end *end)
{
    struct worker *worker = fabric;
    pthread_mutex_lock(&worker->lock);
    struct peer *peer = peer_at(worker, end->peer_address);
    struct connection *connection = connection_find(worker, end->tag_in);
    if (peer && !connection)
        connection = connection_create(worker, end->tag_in);
    bool opens = peer && connection && !connection->peer;
    if (opens) {
        connection->stream.ops = &ops;
        connection->end = *end;
        connection->peer = peer;
        connection->ended |= *peer->failure != '\0';
    }
    pthread_mutex_unlock(&worker->lock);
    return opens ? &connection->stream : NULL;
}
