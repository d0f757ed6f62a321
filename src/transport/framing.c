#include "transport/framing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "transport/remote.h"

enum {
    STAMP = sizeof(struct am__stamp),
    LONG_PAYLOAD = 2048,
    FIRST_ROOM = 256,
    ENVELOPES_AT_ONCE = AM__LINE + (4 << 10), /* the first room for those that come in */
    BLIND_READ = 32 << 10 /* the most to read before a frame's length is known */
};

/* How long envelopes wait for room before the peer is asked for it, and between two requests. */
#define SHORTEST_PATIENCE AM__MILLISECOND
#define LONGEST_PATIENCE AM__SECOND

/* The kernel copies a frame to the start of a page, and programs' buffers often start there too. On
 * AMD's processors that copy is many times slower if its target lies a few bytes further into a
 * page than its source. So a long chunk begins a whole line into its frame, as the payload of an
 * envelope does anyway. */
static size_t head_bytes(const struct am__connection *conn, size_t payload)
{
    return payload >= LONG_PAYLOAD && conn->channel != AM__ENVELOPES ? AM__LINE : STAMP;
}

static size_t frame_bytes(const struct am__connection *conn, size_t payload)
{
    return head_bytes(conn, payload) + am__round_up(payload, STAMP);
}

static size_t capacity(const struct am__connection *conn)
{
    const struct am__tuning *tuning = &conn->link->tuning;
    return conn->channel == AM__ENVELOPES
               ? am__max(tuning->slot_bytes[AM__ENVELOPES], AM__LINE + tuning->remote_eager)
           : conn->channel == AM__P2P_DATA ? tuning->message_chunk
                                           : tuning->remote_chunk;
}

static void open_on_first_use(struct am__connection *conn)
{
    struct am__remote *remote = conn->link->remote;
    conn->used = true;
    conn->next_used = remote->used;
    remote->used = conn;
    /* A receive from any source polls all incoming connections, and must not open them all. */
    if (conn->dials || conn->channel != AM__ENVELOPES)
        am__monitor_peer(conn->link, conn->peer);
    if (conn->dials) {
        atomic_store(&conn->dialing, true);
        remote->network->ops->dial(remote->network, conn);
    }
}

/* Keeps the bytes that wait in the buffer. */
static bool grow(struct am__connection *conn, struct am__frame_buffer *buffer, size_t payload)
{
    bool reads_envelopes = conn->channel == AM__ENVELOPES && buffer == &conn->in;
    size_t least = reads_envelopes ? ENVELOPES_AT_ONCE : FIRST_ROOM;
    size_t room = am__min(am__max(payload + payload / 4, least), capacity(conn));
    char *grown = aligned_alloc(AM__LINE, am__round_up(2 * AM__LINE + room, AM__LINE));
    if (!grown)
        return am__fail_out_of_memory(conn->link);
    size_t held = buffer->end - buffer->start;
    if (held)
        memcpy(grown, buffer->buffer + buffer->start, held);
    free(buffer->buffer);
    buffer->buffer = grown;
    buffer->room = room;
    buffer->start = 0;
    buffer->end = held;
    return true;
}

/* The stream, once it and this direction's buffer are there. */
static struct am__stream *stream_for(struct am__connection *conn, struct am__frame_buffer *buffer)
{
    if (AM__UNLIKELY(!conn->used))
        open_on_first_use(conn);
    /* Acquire: the network's thread made it. */
    struct am__stream *stream = atomic_load_explicit(&conn->stream, memory_order_acquire);
    return AM__LIKELY(!stream || buffer->buffer) || grow(conn, buffer, 0) ? stream : NULL;
}

/* Why a stream ended is mostly for the network to find out; here it then only stalls. */
static void note_end(struct am__connection *conn)
{
    int failure = atomic_load(&conn->stream)->failure;
    conn->ended = conn->ended ? conn->ended : am__now();
    if (failure == ENOMEM)
        am__fail_out_of_memory(conn->link);
    else if (failure)
        conn->link->fail(conn->link, am__fail_altered(conn->peer, conn->link->rank));
}

static size_t account(struct am__connection *conn, struct am__frame_buffer *buffer, ssize_t moved)
{
    if (moved == AM__ENDED)
        note_end(conn);
    buffer->stalled = moved <= 0;
    return moved > 0 ? (size_t)moved : 0;
}

static void set_unflushed(struct am__connection *conn, bool unflushed)
{
    conn->link->remote->unflushed[conn->channel] += unflushed - conn->unflushed;
    conn->unflushed = unflushed;
    conn->out.stalled = unflushed || conn->out.length;
}

static bool is_settled(struct am__stream *stream)
{
    return !stream->ops->settled || stream->ops->settled(stream);
}

/* A small send must not wait for a receiver that is busy elsewhere. The cause may also be a slow
 * link or a stopped process, so the requests grow rarer. */
static void ask_for_room(struct am__connection *conn)
{
    int64_t now = am__now(), waited = now - conn->full_since;
    if (!conn->full_since) {
        conn->full_since = now;
        conn->ask_at = now + SHORTEST_PATIENCE;
    } else if (now >= conn->ask_at) {
        struct am__network *network = conn->link->remote->network;
        conn->ask_at = now + (waited < LONGEST_PATIENCE ? waited : LONGEST_PATIENCE);
        network->ops->ask_to_absorb(network, conn);
    }
}

static size_t send_pieces(struct am__connection *conn, struct am__stream *stream,
                          const struct iovec *pieces, int count)
{
    ssize_t sent = stream->ops->send(stream, pieces, count);
    if (sent)
        conn->full_since = 0;
    else if (conn->channel == AM__ENVELOPES)
        ask_for_room(conn);
    return account(conn, &conn->out, sent);
}

/* Returns whether the buffer is free. */
static bool drain(struct am__connection *conn, struct am__stream *stream)
{
    struct am__frame_buffer *out = &conn->out;
    if (out->start < out->end) {
        struct iovec rest = {out->buffer + out->start, out->end - out->start};
        out->start += send_pieces(conn, stream, &rest, 1);
    }
    return out->start == out->end;
}

bool am__connection_flush(struct am__connection *conn)
{
    if (conn->unflushed) {
        struct am__stream *stream = atomic_load_explicit(&conn->stream, memory_order_relaxed);
        set_unflushed(conn, !drain(conn, stream) || !is_settled(stream));
    }
    return !conn->unflushed;
}

void *am__frame_reserve(struct am__connection *conn, size_t bytes)
{
    struct am__stream *stream = stream_for(conn, &conn->out);
    if (stream && drain(conn, stream))
        return bytes <= conn->out.room || grow(conn, &conn->out, bytes)
                   ? conn->out.buffer + AM__LINE
                   : NULL;
    conn->out.stalled = stream;
    return NULL;
}

void am__frame_publish(struct am__connection *conn, size_t bytes)
{
    struct am__frame_buffer *out = &conn->out;
    const uint32_t stamp[2] = {am__sequence(out->frames++), (uint32_t)bytes};
    out->start = AM__LINE - head_bytes(conn, bytes);
    out->end = out->start + frame_bytes(conn, bytes);
    memset(out->buffer, 0, AM__LINE);
    memcpy(out->buffer + out->start, stamp, STAMP);
    memset(out->buffer + AM__LINE + bytes, 0, out->end - AM__LINE - bytes);
    set_unflushed(conn, true);
    am__connection_flush(conn);
}

/* Gives the frame's length if it is finished now, and else 0. */
static size_t finish_if_passed(const struct am__connection *conn, struct am__frame_buffer *buffer)
{
    size_t bytes = buffer->length;
    if (buffer->passed < frame_bytes(conn, bytes))
        return 0;
    buffer->length = buffer->passed = 0;
    buffer->frames++;
    return bytes;
}

static size_t send_unbuffered(struct am__connection *conn, const void *payload)
{
    struct am__frame_buffer *out = &conn->out;
    struct am__stream *stream = atomic_load_explicit(&conn->stream, memory_order_relaxed);
    uint32_t head[AM__LINE / sizeof(uint32_t)] = {am__sequence(out->frames), (uint32_t)out->length};
    char padding[STAMP] = {0};
    struct iovec pieces[] = {{head, head_bytes(conn, out->length)},
                             {(void *)payload, out->length},
                             {padding, am__round_up(out->length, STAMP) - out->length}};
    for (size_t i = 0, skip = out->passed; i < AM__COUNT(pieces); i++) {
        size_t some = am__min(skip, pieces[i].iov_len);
        pieces[i] = (struct iovec){(char *)pieces[i].iov_base + some, pieces[i].iov_len - some};
        skip -= some;
    }
    out->passed += send_pieces(conn, stream, pieces, AM__COUNT(pieces));
    size_t bytes = finish_if_passed(conn, out);
    set_unflushed(conn, bytes && !is_settled(stream));
    return bytes;
}

size_t am__frame_send(struct am__connection *conn, const void *payload, size_t bytes)
{
    if (conn->out.length)
        return send_unbuffered(conn, payload);
    char *slot = am__frame_reserve(conn, bytes < LONG_PAYLOAD ? bytes : 0);
    if (!slot)
        return 0;
    if (bytes >= LONG_PAYLOAD) {
        conn->out.length = bytes;
        return send_unbuffered(conn, payload);
    }
    memcpy(slot, payload, bytes);
    am__frame_publish(conn, bytes);
    return bytes;
}

/* Whether the next frame's stamp has come, and is in order. It then gives the payload's length. */
static bool read_stamp(struct am__connection *conn, size_t *bytes)
{
    const struct am__frame_buffer *in = &conn->in;
    uint32_t stamp[2];
    if (in->end - in->start < STAMP)
        return false;
    memcpy(stamp, in->buffer + in->start, STAMP);
    *bytes = stamp[1];
    return (stamp[0] == am__sequence(in->frames) && stamp[1] <= capacity(conn)) ||
           am__fail_garbled(conn->link, conn->peer);
}

/* Tries to have so many bytes in the buffer. To spare system calls it may take up to `most`. */
static bool fill(struct am__connection *conn, struct am__stream *stream, size_t bytes, size_t most)
{
    struct am__frame_buffer *in = &conn->in;
    for (size_t held; (held = in->end - in->start) < bytes;) {
        if (in->start)
            memmove(in->buffer, in->buffer + in->start, held);
        in->start = 0;
        in->end =
            held + account(conn, in, stream->ops->receive(stream, in->buffer + held, most - held));
        if (in->end == held)
            return false;
    }
    return true;
}

const void *am__frame_peek(struct am__connection *conn)
{
    struct am__frame_buffer *in = &conn->in;
    struct am__stream *stream = stream_for(conn, in);
    size_t bytes;
    if (!stream || !fill(conn, stream, STAMP, am__min(BLIND_READ, in->room) + AM__LINE + STAMP) ||
        !read_stamp(conn, &bytes) || (AM__UNLIKELY(bytes > in->room) && !grow(conn, in, bytes)))
        return NULL;
    /* Little is read past a frame, as that would have to be moved to the front. */
    if (!fill(conn, stream, frame_bytes(conn, bytes), frame_bytes(conn, bytes) + STAMP))
        return NULL;
    char *payload = in->buffer + in->start + head_bytes(conn, bytes);
    memmove(payload - STAMP, in->buffer + in->start, STAMP); /* where a slot has it */
    return payload;
}

void am__frame_release(struct am__connection *conn)
{
    struct am__frame_buffer *in = &conn->in;
    in->start += frame_bytes(conn, am__slot_bytes(in->buffer + in->start + STAMP));
    in->frames++;
}

/* Takes the next frame's head out of the buffer, and as much of its payload as is there. */
static void begin_unbuffered(struct am__connection *conn, size_t bytes, void *to)
{
    struct am__frame_buffer *in = &conn->in;
    size_t head = head_bytes(conn, bytes);
    in->length = bytes;
    in->passed = am__min(in->end - in->start, frame_bytes(conn, bytes));
    memcpy(to, in->buffer + in->start + head, am__min(in->passed - head, bytes));
    in->start += in->passed;
}

static size_t receive_unbuffered(struct am__connection *conn, struct am__stream *stream, char *to)
{
    struct am__frame_buffer *in = &conn->in;
    size_t head = head_bytes(conn, in->length), frame = frame_bytes(conn, in->length);
    char padding[STAMP];
    for (size_t read = 1; read && in->passed < frame; in->passed += read) {
        size_t at = in->passed - head;
        read = account(conn, in,
                       at < in->length ? stream->ops->receive(stream, to + at, in->length - at)
                                       : stream->ops->receive(stream, padding, frame - in->passed));
    }
    return finish_if_passed(conn, in);
}

size_t am__frame_receive(struct am__connection *conn, void *to, size_t room)
{
    struct am__stream *stream = stream_for(conn, &conn->in);
    if (conn->in.length)
        return receive_unbuffered(conn, stream, to);
    size_t bytes;
    if (!stream || !fill(conn, stream, STAMP, AM__LINE) || !read_stamp(conn, &bytes))
        return 0;
    if (!bytes || bytes > room)
        return SIZE_MAX;
    if (!fill(conn, stream, head_bytes(conn, bytes), AM__LINE))
        return 0;
    begin_unbuffered(conn, bytes, to);
    return receive_unbuffered(conn, stream, to);
}

bool am__connection_exhausted(const struct am__connection *conn)
{
    /* In this order, as the network sets the stream first. */
    return conn->ended || (!atomic_load(&conn->dialing) && !atomic_load(&conn->stream));
}

bool am__connection_truncated(const struct am__connection *conn)
{
    const struct am__stream *stream = atomic_load(&conn->stream);
    return conn->ended && stream && stream->truncated;
}

void am__connection_close(struct am__connection *conn)
{
    struct am__stream *stream = atomic_load(&conn->stream);
    if (stream)
        stream->ops->close(stream);
    free(conn->in.buffer);
    free(conn->out.buffer);
}
