#include "transport/ucx/stream.h"

#include <string.h>

#include "os/clock.h"
#include "transport/ucx/peer.h"
#include "transport/ucx/wire.h"

enum { CREDIT_WORTH_GIVING = WINDOW / 4, MOST_LAST_POLLS = 64 };

struct cursor {
    const struct iovec *piece;
    size_t at;
};

static struct channel *lock(struct am__stream *stream)
{
    struct channel *channel = AM__ITEM(stream, struct channel, stream);
    pthread_mutex_lock(&channel->worker->lock);
    return channel;
}

static void unlock(const struct channel *channel)
{
    pthread_mutex_unlock(&channel->worker->lock);
}

/* A look at the line is a system call, so a spinning owner makes one in each tick of the clock. */
static bool line_has_ended(struct channel *channel)
{
    int64_t now = am__coarse_now();
    if (now == channel->line_checked)
        return false;
    channel->line_checked = now;
    char ignored[64];
    struct am__stream *line = channel->end.line;
    return line->ops->receive(line, ignored, sizeof ignored) == AM__ENDED;
}

/* When the line ends, what has reached this host is still taken, settled or not. */
static void look_for_news(struct channel *channel)
{
    if (channel->ended)
        return;
    worker_poll(channel->worker);
    if (!line_has_ended(channel))
        return;
    for (int polls = 0; polls < MOST_LAST_POLLS && worker_poll(channel->worker);)
        polls++;
    channel_end(channel);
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

static void send_parcel(struct channel *channel, struct cursor *from, size_t bytes)
{
    struct parcel *parcel = parcel_take(&channel->worker->pool, bytes);
    if (parcel)
        gather(from, parcel->data, bytes);
    wire_send_data(channel, parcel);
}

static bool find_room(struct channel *channel, size_t bytes)
{
    if (!channel_has_room(channel, bytes))
        look_for_news(channel);
    return !channel->ended && channel_has_room(channel, bytes);
}

static ssize_t stream_send(struct am__stream *stream, const struct iovec *pieces, int count)
{
    size_t total = 0, sent = 0;
    for (int i = 0; i < count; i++)
        total += pieces[i].iov_len;
    struct cursor from = {pieces, 0};
    struct channel *channel = lock(stream);
    while (sent < am__min(total, WINDOW)) {
        size_t bytes = am__min(total - sent, LARGEST_PARCEL);
        if (!find_room(channel, bytes))
            break;
        send_parcel(channel, &from, bytes);
        sent += bytes;
    }
    channel->out.stalled = sent < total;
    ssize_t result = channel->ended ? AM__ENDED : (ssize_t)sent;
    unlock(channel);
    return result;
}

static size_t read_parcels(struct channel *channel, char *to, size_t room)
{
    size_t got = 0;
    while (got < room && !am__list_empty(&channel->in.ready)) {
        struct parcel *parcel = parcel_at(channel->in.ready.next);
        size_t some = am__min(room - got, parcel->bytes - parcel->read);
        memcpy(to + got, parcel->data + parcel->read, some);
        got += some;
        parcel->read += some;
        if (parcel->read == parcel->bytes) {
            channel->in.freed += room_for(parcel->bytes);
            parcel_return(&channel->worker->pool, parcel);
        }
    }
    return got;
}

static ssize_t stream_receive(struct am__stream *stream, void *to, size_t room)
{
    struct channel *channel = lock(stream);
    if (am__list_empty(&channel->in.ready))
        look_for_news(channel);
    bool over = channel->ended && am__list_empty(&channel->in.ready);
    size_t got = read_parcels(channel, to, room);
    if (!channel->ended && channel->in.freed - channel->in.reported >= CREDIT_WORTH_GIVING)
        wire_give_credit(channel);
    unlock(channel);
    return over ? AM__ENDED : (ssize_t)got;
}

static bool stream_settled(struct am__stream *stream)
{
    struct channel *channel = lock(stream);
    if (!channel_is_settled(channel))
        look_for_news(channel);
    bool settled = channel_is_settled(channel);
    channel->out.settling = !settled;
    unlock(channel);
    return settled;
}

static void stream_arm(struct am__stream *stream, bool receiving, bool sending)
{
    if (!receiving && !sending)
        return;
    struct channel *channel = lock(stream);
    channel->wakes_for_receiving |= receiving;
    channel->wakes_for_sending |= sending;
    channel->line_checked = 0;
    channel_notify(channel);
    worker_hand_over(channel->worker);
    unlock(channel);
    channel->end.line->ops->arm(channel->end.line, true, false);
}

static void stream_close(struct am__stream *stream)
{
    struct channel *channel = lock(stream);
    struct worker *worker = channel->worker;
    struct am__stream *line = channel->end.line;
    channel_destroy(channel);
    pthread_mutex_unlock(&worker->lock);
    line->ops->close(line);
}

static const struct am__stream_ops ops = {.send = stream_send,
                                          .receive = stream_receive,
                                          .settled = stream_settled,
                                          .arm = stream_arm,
                                          .close = stream_close};

static struct am__stream *open_channel(struct worker *worker, const struct am__fabric_end *end)
{
    struct peer *peer = peer_at(worker, end->peer_address);
    struct channel *channel = channel_find(worker, end->tag_in);
    if (peer && !channel)
        channel = channel_create(worker, end->tag_in);
    if (!peer || !channel || channel->peer)
        return NULL;
    channel->stream.ops = &ops;
    channel->end = *end;
    channel->peer = peer;
    channel->ended |= *peer->failure != '\0';
    return &channel->stream;
}

struct am__stream *stream_open(void *fabric, const struct am__fabric_end *end)
{
    struct worker *worker = fabric;
    pthread_mutex_lock(&worker->lock);
    struct am__stream *stream = open_channel(worker, end);
    pthread_mutex_unlock(&worker->lock);
    return stream;
}
