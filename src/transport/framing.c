#include "transport/framing.h"

#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "transport/remote.h"

enum {
    STAMP = sizeof(struct am__stamp),
    FRONT = AM__LINE - STAMP, /* where a buffer's first frame starts, to align its payload */
    FIRST_ROOM = 256,
    ENVELOPES_AT_ONCE = AM__LINE + (4 << 10), /* the first room for those that come in */
    BLIND_READ = 32 << 10 /* the most to read before a frame's length is known */
};

static size_t frame_bytes(size_t payload)
{
    return STAMP + am__round_up(payload, STAMP);
}

static size_t capacity(const struct am__connection *conn)
{
    const struct am__tuning *tuning = &conn->link->tuning;
    return conn->channel == AM__ENVELOPES
               ? am__max(tuning->slot_bytes[AM__ENVELOPES], AM__LINE + tuning->remote_eager)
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
        memcpy(grown + FRONT, buffer->buffer + buffer->start, held);
    free(buffer->buffer);
    buffer->buffer = grown;
    buffer->room = room;
    buffer->start = FRONT;
    buffer->end = FRONT + held;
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

/* Why a stream ended is for the network to find out; here it only stalls. */
static size_t account(struct am__connection *conn, struct am__frame_buffer *buffer, ssize_t moved)
{
    if (moved == AM__ENDED && !conn->ended)
        conn->ended = am__now();
    buffer->stalled = moved <= 0;
    return moved > 0 ? (size_t)moved : 0;
}

static void set_unflushed(struct am__connection *conn, bool unflushed)
{
    conn->link->remote->unflushed[conn->channel] += unflushed - conn->unflushed;
    conn->out.stalled = conn->unflushed = unflushed;
}

static bool is_settled(struct am__stream *stream)
{
    return !stream->ops->settled || stream->ops->settled(stream);
}

/* Returns whether the buffer is free. */
static bool drain(struct am__connection *conn, struct am__stream *stream)
{
    struct am__frame_buffer *out = &conn->out;
    if (out->start < out->end) {
        struct iovec rest = {out->buffer + out->start, out->end - out->start};
        out->start += account(conn, out, stream->ops->send(stream, &rest, 1));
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

static void stamp_frame(struct am__connection *conn, size_t bytes)
{
    struct am__frame_buffer *out = &conn->out;
    const uint32_t stamp[2] = {am__sequence(out->frames++), (uint32_t)bytes};
    memcpy(out->buffer + FRONT, stamp, STAMP);
    memset(out->buffer + AM__LINE + bytes, 0, frame_bytes(bytes) - STAMP - bytes);
    out->start = FRONT;
    out->end = FRONT + frame_bytes(bytes);
}

void am__frame_publish(struct am__connection *conn, size_t bytes)
{
    stamp_frame(conn, bytes);
    set_unflushed(conn, true);
    am__connection_flush(conn);
}

bool am__frame_send(struct am__connection *conn, const void *payload, size_t bytes)
{
    enum { WORTH_GATHERING = 2048 };
    char *slot = am__frame_reserve(conn, bytes);
    if (!slot)
        return false;
    if (bytes < WORTH_GATHERING) {
        memcpy(slot, payload, bytes);
        am__frame_publish(conn, bytes);
        return true;
    }
    stamp_frame(conn, bytes);
    struct am__stream *stream = atomic_load_explicit(&conn->stream, memory_order_relaxed);
    struct iovec pieces[] = {{slot - STAMP, STAMP},
                             {(void *)payload, bytes},
                             {slot + bytes, frame_bytes(bytes) - STAMP - bytes}};
    size_t sent = account(conn, &conn->out, stream->ops->send(stream, pieces, AM__COUNT(pieces)));
    size_t taken = am__min(sent > STAMP ? sent - STAMP : 0, bytes);
    memcpy(slot + taken, (const char *)payload + taken, bytes - taken);
    conn->out.start += sent;
    set_unflushed(conn, conn->out.start < conn->out.end || !is_settled(stream));
    return true;
}

/* The bytes of the next frame: 0 if they are not known yet, and SIZE_MAX if it is none. */
static size_t next_frame(struct am__connection *conn)
{
    const struct am__frame_buffer *in = &conn->in;
    uint32_t stamp[2];
    if (in->end - in->start < STAMP)
        return 0;
    memcpy(stamp, in->buffer + in->start, STAMP);
    if (stamp[0] == am__sequence(in->frames) && stamp[1] <= capacity(conn))
        return frame_bytes(stamp[1]);
    am__fail_garbled(conn->link, conn->peer);
    return SIZE_MAX;
}

const void *am__frame_peek(struct am__connection *conn)
{
    struct am__frame_buffer *in = &conn->in;
    struct am__stream *stream = stream_for(conn, in);
    for (size_t frame; stream && (frame = next_frame(conn)) != SIZE_MAX;) {
        size_t held = in->end - in->start;
        if (frame && held >= frame)
            return in->buffer + in->start + STAMP;
        if (AM__UNLIKELY(frame > STAMP + in->room) && !grow(conn, in, frame - STAMP))
            break;
        if (in->start != FRONT)
            memmove(in->buffer + FRONT, in->buffer + in->start, held);
        in->start = FRONT;
        in->end = FRONT + held;
        /* Little is read past a frame, as that would have to be moved to the front. */
        size_t wanted = (frame ? frame : am__min(BLIND_READ, in->room)) + STAMP - held;
        size_t read = account(conn, in, stream->ops->receive(stream, in->buffer + in->end, wanted));
        if (!read)
            break;
        in->end += read;
    }
    return NULL;
}

void am__frame_release(struct am__connection *conn)
{
    conn->in.start += next_frame(conn);
    conn->in.frames++;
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
