#include "transport/envelope_queue.h"

#include "os/clock.h"

enum { FIRST_BLOCK = 64 << 10, LARGEST_BLOCK = 4 << 20 };

/* A block costs system calls and page faults, so a reader that is only slower paces the writer. */
#define PATIENCE (200 * AM__MICROSECOND)
#define RETRY_TIME (100 * AM__MILLISECOND) /* after a lack of memory, which only means waiting */

/* Goes on in `block`, or with NULL in the ring. */
static void write_jump(struct am__link *link, struct am__envelope_queue *queue, int peer,
                       struct am__mapping *block)
{
    const struct am__ring *ring = &am__writer_to(link, AM__ENVELOPES, peer)->ring;
    char *slot =
        queue->out.block ? am__overflow_slot(&queue->out) : am__ring_slot(ring, ring->count);
    memcpy(slot, &(uint64_t){block ? block->range : 0}, sizeof(uint64_t));
    am__queue_publish(link, queue, peer, AM__JUMP);
    am__arena_unmap(link->arena, queue->out.block);
    queue->out = (struct am__overflow){block, 0};
}

static bool add_block(struct am__link *link, struct am__envelope_queue *queue, int peer)
{
    int64_t now = am__now();
    if (!queue->next_block_time)
        queue->next_block_time = now + PATIENCE;
    if (now < queue->next_block_time)
        return false;
    size_t bytes =
        queue->out.block ? am__min(2 * queue->out.block->bytes, LARGEST_BLOCK) : FIRST_BLOCK;
    struct am__mapping *block = NULL;
    if (am__arena_claim(link->arena, bytes, 0, &block) != AM_OK || !block ||
        am__arena_back(link->arena, block, 0, bytes) != AM_OK) {
        am__arena_unmap(link->arena, block);
        queue->next_block_time = now + RETRY_TIME;
        return false;
    }
    am__arena_pin(link->arena, block, link->segment);
    write_jump(link, queue, peer, block);
    return true;
}

void *am__queue_reserve_slowly(struct am__link *link, struct am__envelope_queue *queue, int peer,
                               size_t bytes)
{
    void *slot = am__reserve_bytes(link, AM__ENVELOPES, peer, bytes); /* which opens the channel */
    struct am__writer *writer = am__writer_to(link, AM__ENVELOPES, peer);
    if (!writer->ring.slots)
        return slot;
    am__refresh_credit(link, AM__ENVELOPES, writer);
    if (writer->ring.count + 1 < writer->limit) {
        if (queue->out.block)
            write_jump(link, queue, peer, NULL);
        queue->next_block_time = 0;
        return am__ring_slot(&writer->ring, writer->ring.count);
    }
    /* A block's last line is for a jump. */
    bool fits =
        queue->out.block && queue->out.at + am__overflow_stride(bytes) < queue->out.block->bytes;
    return fits || add_block(link, queue, peer) ? am__overflow_slot(&queue->out) : NULL;
}

const void *am__queue_follow_jumps(struct am__link *link, struct am__envelope_queue *queue,
                                   int peer)
{
    const void *slot;
    while ((slot = am__queue_next(link, queue, peer)) && am__slot_bytes(slot) == AM__JUMP) {
        uint64_t range;
        struct am__mapping *block = NULL;
        memcpy(&range, slot, sizeof range);
        if (range && am__arena_map(link->arena, range, 0, &block) != AM_OK) {
            am__fail_out_of_memory(link);
            return NULL;
        }
        if (block)
            am__arena_pin(link->arena, block, NULL);
        if (!queue->in.block)
            am__release(link, AM__ENVELOPES, peer);
        am__arena_unmap(link->arena, queue->in.block);
        queue->in = (struct am__overflow){block, 0};
    }
    return slot;
}

void am__queue_close(struct am__link *link, struct am__envelope_queue *queue)
{
    if (queue->out.block)
        am__arena_unmap(link->arena, queue->out.block);
    if (queue->in.block)
        am__arena_unmap(link->arena, queue->in.block);
}
