/* The channel of envelopes to and from one peer, without a ring's limit. If the ring in shared
 * memory stays full, as its reader is busy elsewhere, the writer goes on in overflow blocks: ranges
 * of the arena that last until they are read, even if the writer ends. A jump in the ring's last
 * free slot leads to a block, and one at the end of a block to the next or back to the ring. The
 * caller limits how much it writes. Any change to what is shared needs a new AM__WIRE_VERSION. */
#pragma once

#include "transport/link.h"

#define AM__JUMP UINT32_MAX /* as the length of a slot that holds a range, or 0 for the ring */

struct am__envelope_queue {
    struct am__overflow {
        struct am__mapping *block; /* NULL while the ring is in use */
        size_t at;
    } out, in;
    int64_t next_block_time; /* 0 until there is no room */
};

void *am__queue_reserve_slowly(struct am__link *link, struct am__envelope_queue *queue, int peer,
                               size_t bytes);
const void *am__queue_follow_jumps(struct am__link *link, struct am__envelope_queue *queue,
                                   int peer);
void am__queue_close(struct am__link *link, struct am__envelope_queue *queue);

static inline char *am__overflow_slot(const struct am__overflow *overflow)
{
    return overflow->block->base + overflow->at + sizeof(struct am__stamp);
}

static inline size_t am__overflow_stride(size_t bytes)
{
    return am__round_up(sizeof(struct am__stamp) + bytes, AM__LINE);
}

/* These four are a link's operations. */
static inline void *am__queue_reserve(struct am__link *link, struct am__envelope_queue *queue,
                                      int peer, size_t bytes)
{
    const struct am__writer *writer = am__writer_to(link, AM__ENVELOPES, peer);
    if (AM__LIKELY(writer->ring.count + 1 < writer->limit && !queue->out.block))
        return am__ring_slot(&writer->ring, writer->ring.count);
    return am__queue_reserve_slowly(link, queue, peer, bytes);
}

static inline void am__queue_publish(struct am__link *link, struct am__envelope_queue *queue,
                                     int peer, size_t bytes)
{
    if (AM__LIKELY(!queue->out.block)) {
        am__publish(link, AM__ENVELOPES, peer, bytes);
        return;
    }
    am__stamp_slot(am__overflow_slot(&queue->out), 0, bytes);
    queue->out.at += am__overflow_stride(bytes);
    am__doorbell_ring(&link->doorbells[peer]);
}

/* For a reader on this host that has an envelope and expects more. It leaves the very next slot
 * alone, which the writer may be filling. */
static inline void am__queue_prefetch(struct am__link *link, int peer)
{
    const struct am__ring *ring = &am__duplex_with(link, AM__ENVELOPES, peer)->in;
    __builtin_prefetch(am__ring_slot(ring, ring->count + 2));
}

/* It may be a jump. */
static inline const void *am__queue_next(struct am__link *link,
                                         const struct am__envelope_queue *queue, int peer)
{
    if (AM__LIKELY(!queue->in.block))
        return am__peek(link, AM__ENVELOPES, peer);
    const char *slot = am__overflow_slot(&queue->in);
    return am__is_published(slot, 0) ? slot : NULL;
}

static inline const void *am__queue_peek(struct am__link *link, struct am__envelope_queue *queue,
                                         int peer)
{
    const void *slot = am__queue_next(link, queue, peer);
    return slot && AM__UNLIKELY(am__slot_bytes(slot) == AM__JUMP)
               ? am__queue_follow_jumps(link, queue, peer)
               : slot;
}

static inline void am__queue_release(struct am__link *link, struct am__envelope_queue *queue,
                                     int peer)
{
    if (AM__LIKELY(!queue->in.block))
        am__release(link, AM__ENVELOPES, peer);
    else
        queue->in.at += am__overflow_stride(am__slot_bytes(am__overflow_slot(&queue->in)));
}
