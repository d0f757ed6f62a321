#include "link/wire.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "link/far.h"
#include "link/health.h"

enum {
    STAMP = sizeof(struct am__stamp),
    FRONT =
        AM__LINE - STAMP, /* where a buffer's first frame starts, so that its payload is aligned */
    BLIND_READ = 32 << 10 /* the most to read before a frame's length is known */
};

static size_t frame_bytes(size_t payload)
{
    return STAMP + am__round_up(payload, STAMP);
}

static size_t capacity(const struct am__wire *wire)
{
    const struct am__tuning *tuning = &wire->link->tuning;
    return wire->lane == AM__ENVELOPES ? tuning->slot_bytes[AM__ENVELOPES] : tuning->far_chunk;
}

static void ask_for(struct am__wire *wire)
{
    struct am__far *far = wire->link->far;
    wire->used = true;
    wire->next_used = far->used;
    far->used = wire;
    /* A receive from any source polls every incoming wire, and must not call up every rank. */
    if (wire->dials || wire->lane != AM__ENVELOPES)
        am__watch_peer(wire->link, wire->peer);
    if (wire->dials) {
        atomic_store(&wire->dialing, true);
        far->network->ops->dial(far->network, wire);
    }
}

/* The stream, once it and this direction's buffer are there. */
static struct am__stream *stream_for(struct am__wire *wire, struct am__backlog *backlog)
{
    if (AM__UNLIKELY(!wire->used))
        ask_for(wire);
    /* Acquire: the network's thread made it. */
    struct am__stream *stream = atomic_load_explicit(&wire->stream, memory_order_acquire);
    if (AM__LIKELY(!stream || backlog->buffer))
        return stream;
    backlog->buffer =
        aligned_alloc(AM__LINE, am__round_up(2 * AM__LINE + capacity(wire), AM__LINE));
    backlog->start = backlog->end = FRONT;
    if (!backlog->buffer)
        am__report_now(wire->link,
                       am__fail(AM_ERR_MEMORY, "rank %d is out of memory", wire->link->rank));
    return backlog->buffer ? stream : NULL;
}

/* Why a stream ended is for the network to find out; here it only stalls. */
static size_t account(struct am__wire *wire, struct am__backlog *backlog, ssize_t moved)
{
    if (moved == AM__ENDED && !wire->ended)
        wire->ended = am__now();
    backlog->stalled = moved <= 0;
    return moved > 0 ? (size_t)moved : 0;
}

static void set_unflushed(struct am__wire *wire, bool unflushed)
{
    wire->link->far->unflushed[wire->lane] += unflushed - wire->unflushed;
    wire->out.stalled = wire->unflushed = unflushed;
}

static bool is_settled(struct am__stream *stream)
{
    return !stream->ops->settled || stream->ops->settled(stream);
}

/* Returns whether the buffer is free. */
static bool drain(struct am__wire *wire, struct am__stream *stream)
{
    struct am__backlog *out = &wire->out;
    if (out->start < out->end) {
        struct iovec rest = {out->buffer + out->start, out->end - out->start};
        out->start += account(wire, out, stream->ops->send(stream, &rest, 1));
    }
    return out->start == out->end;
}

bool am__wire_flush(struct am__wire *wire)
{
    if (wire->unflushed) {
        struct am__stream *stream = atomic_load_explicit(&wire->stream, memory_order_relaxed);
        set_unflushed(wire, !drain(wire, stream) || !is_settled(stream));
    }
    return !wire->unflushed;
}

void *am__wire_reserve(struct am__wire *wire)
{
    struct am__stream *stream = stream_for(wire, &wire->out);
    if (stream && drain(wire, stream))
        return wire->out.buffer + AM__LINE;
    wire->out.stalled = stream;
    return NULL;
}

static void stamp_frame(struct am__wire *wire, size_t bytes)
{
    struct am__backlog *out = &wire->out;
    const uint32_t stamp[2] = {am__sequence(out->frames++), (uint32_t)bytes};
    memcpy(out->buffer + FRONT, stamp, STAMP);
    memset(out->buffer + AM__LINE + bytes, 0, frame_bytes(bytes) - STAMP - bytes);
    out->start = FRONT;
    out->end = FRONT + frame_bytes(bytes);
}

void am__wire_publish(struct am__wire *wire, size_t bytes)
{
    stamp_frame(wire, bytes);
    set_unflushed(wire, true);
    am__wire_flush(wire);
}

bool am__wire_send(struct am__wire *wire, const void *payload, size_t bytes)
{
    enum { WORTH_GATHERING = 2048 };
    char *slot = am__wire_reserve(wire);
    if (!slot)
        return false;
    if (bytes < WORTH_GATHERING) {
        memcpy(slot, payload, bytes);
        am__wire_publish(wire, bytes);
        return true;
    }
    stamp_frame(wire, bytes);
    struct am__stream *stream = atomic_load_explicit(&wire->stream, memory_order_relaxed);
    struct iovec pieces[] = {{slot - STAMP, STAMP},
                             {(void *)payload, bytes},
                             {slot + bytes, frame_bytes(bytes) - STAMP - bytes}};
    size_t sent = account(wire, &wire->out, stream->ops->send(stream, pieces, AM__COUNT(pieces)));
    size_t taken = am__min(sent > STAMP ? sent - STAMP : 0, bytes);
    memcpy(slot + taken, (const char *)payload + taken, bytes - taken);
    wire->out.start += sent;
    set_unflushed(wire, wire->out.start < wire->out.end || !is_settled(stream));
    return true;
}

/* The bytes of the next frame: 0 if they are not known yet, and SIZE_MAX if it is none. */
static size_t next_frame(struct am__wire *wire)
{
    const struct am__backlog *in = &wire->in;
    uint32_t stamp[2];
    if (in->end - in->start < STAMP)
        return 0;
    memcpy(stamp, in->buffer + in->start, STAMP);
    if (stamp[0] == am__sequence(in->frames) && stamp[1] <= capacity(wire))
        return frame_bytes(stamp[1]);
    am__report_garbled(wire->link, wire->peer);
    return SIZE_MAX;
}

const void *am__wire_peek(struct am__wire *wire)
{
    struct am__backlog *in = &wire->in;
    struct am__stream *stream = stream_for(wire, in);
    for (size_t frame; stream && (frame = next_frame(wire)) != SIZE_MAX;) {
        size_t held = in->end - in->start;
        if (frame && held >= frame)
            return in->buffer + in->start + STAMP;
        if (in->start != FRONT)
            memmove(in->buffer + FRONT, in->buffer + in->start, held);
        in->start = FRONT;
        in->end = FRONT + held;
        /* Little is read past a frame, as that would have to be moved to the front. */
        size_t wanted = (frame ? frame : am__min(BLIND_READ, capacity(wire))) + STAMP - held;
        size_t read = account(wire, in, stream->ops->receive(stream, in->buffer + in->end, wanted));
        if (!read)
            break;
        in->end += read;
    }
    return NULL;
}

void am__wire_release(struct am__wire *wire)
{
    wire->in.start += next_frame(wire);
    wire->in.frames++;
}

bool am__wire_exhausted(const struct am__wire *wire)
{
    /* In this order, as the network sets the stream first. */
    return wire->ended || (!atomic_load(&wire->dialing) && !atomic_load(&wire->stream));
}

bool am__wire_truncated(const struct am__wire *wire)
{
    return wire->ended && atomic_load(&wire->stream)->truncated;
}

void am__wire_close(struct am__wire *wire)
{
    struct am__stream *stream = atomic_load(&wire->stream);
    if (stream)
        stream->ops->close(stream);
    free(wire->in.buffer);
    free(wire->out.buffer);
}
