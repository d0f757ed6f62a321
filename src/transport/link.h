/* A link is one rank's means of reaching all ranks of a communicator. To each peer it has several
 * channels: rings of slots in shared memory, or on another host framed connections. Four operations
 * work on both, and none blocks: a writer reserves a slot and publishes it, and a reader peeks at
 * the slot and releases it. */
#pragma once

#include <pthread.h>
#include <string.h>

#include "topo/hosts.h"
#include "topo/teams.h"
#include "transport/arena.h"
#include "transport/control_block.h"
#include "transport/framing.h"
#include "util/copy.h"

enum { AM__EVERYONE = 0 }; /* the peer to name when writing to a channel to everyone */

/* Lies just before a slot's payload: on the channels of small payloads, in the same cache line. */
struct am__stamp {
    _Atomic uint32_t sequence;
    uint32_t bytes;
};

/* One end of a ring of slots with a single writer. */
struct am__ring {
    char *slots;
    size_t stride;
    uint64_t mask;
    ptrdiff_t across;  /* headers of two ranks: to the other's slots; else 0 */
    uint64_t count;    /* slots published, or released */
    uint64_t limit;    /* writer: the count that it may reach before asking again */
    uint64_t reserved; /* writer: slots below this have been handed out, and keep their buffers */
    uint64_t swapped;  /* writer: slots below this have had a buffer from am__swap_buffers */
    _Atomic uint64_t *released;  /* the reader's count, where the writer can see it */
    struct am__connection *conn; /* instead of all that, to another host */
};

/* The channels to and from one peer. */
struct am__endpoint {
    struct am__ring out[AM__CHANNELS], in[AM__CHANNELS];
};

struct am__remote_desc;

struct am__link {
    int rank, size, hosts;
    struct am__remote *remote; /* NULL on one host */
    struct am__teams *teams;   /* NULL if it is flat: few ranks on one host, which all read all */
    /* Fails the communicator with this thread's error. Set by the fault layer, which lies above. */
    void (*fail)(struct am__link *link, am_status status);
    struct am__control_block *control;
    am__doorbell *doorbells;
    struct am__member *members;
    struct am__endpoint *endpoints; /* by peer */
    struct am__tuning tuning;
    size_t team_inline_bytes; /* from am__team_inline_bytes, if it has teams */
    struct am__segment_desc desc;
    int local_rank; /* among those of this host */
    int *locals;    /* the ranks of this host, in order */
    /* Those of the ranks whose doorbells a slot to everyone rings, for each such channel. */
    struct am__rank_range {
        int first, end;
    } wakes[AM__MULTICAST + 1];
    bool one_process;    /* all ranks are threads of this one */
    bool oversubscribed; /* the job has more ranks than CPUs */
    bool always_copy;
    struct am__arena *arena;
    struct am__mapping *segment;
    uint64_t *ancestors; /* the ranges of the communicators that this one was split from */
    size_t ancestor_count;
    pthread_mutex_t report_lock; /* abort may race with a failing call */
};

/* Allocates a segment. `known`, if not NULL, has for each rank an earlier record or NULL. The
 * caller unmaps `segment`, after a failure too, but not before it has attached a rank. */
am_status am__segment_create(struct am__segment_desc *desc, struct am__arena *arena,
                             const struct am__member *const *known, struct am__mapping **segment);

/* Each rank attaches, and completes its link once all have. `remote_desc` is NULL on one host. */
am_status am__link_attach(struct am__link *link, struct am__arena *arena,
                          const struct am__segment_desc *desc, int rank,
                          const struct am__remote_desc *remote_desc);
am_status am__link_complete(struct am__link *link);

/* Reserves this rank's pages. Without it they come at first touch, which suits a rank that another
 * thread is going to run. */
am_status am__link_back(struct am__link *link);
/* Marks this rank as having left. A registered link goes through am__leave instead. */
void am__link_detach(struct am__link *link);
void am__mark_left(struct am__link *link, int rank);
void am__note_leaver(struct am__link *link, uint64_t leaver);

/* Both fail the communicator, and return false. */
bool am__fail_garbled(struct am__link *link, int peer);
bool am__fail_out_of_memory(struct am__link *link);

/* NULL on one host. */
const struct am__peer_info *am__peer_infos(const struct am__link *link);

void am__wake_all(const struct am__link *link);
bool am__link_refresh_credit(struct am__link *link, enum am__channel channel, int peer);
/* Keeps the buffer just read for a coming slot to that peer, which gets that slot's instead. */
void am__swap_buffers(struct am__link *link, enum am__channel channel, int peer);

static inline int am__next_rank(const struct am__link *link, int rank)
{
    return rank + 1 == link->size ? 0 : rank + 1;
}

/* Each rank starts with the next one, so that they do not all turn to the same peer at once. */
#define AM__EACH_PEER(peer, link)                                               \
    for (int(peer) = am__next_rank(link, (link)->rank); (peer) != (link)->rank; \
         (peer) = am__next_rank(link, peer))

static inline bool am__is_remote(const struct am__link *link, int rank)
{
    return link->endpoints[rank].out[AM__COLL_DATA].conn;
}

/* The most bytes for one slot to a peer, on a channel of chunks. */
static inline size_t am__chunk_to(const struct am__link *link, int peer)
{
    return am__is_remote(link, peer) ? link->tuning.remote_chunk : link->tuning.pair_chunk;
}

/* Sequences start just short of wrapping, so that every job of some length tests the wrap. */
static inline uint32_t am__sequence(uint64_t count)
{
    return (uint32_t)count - 1000;
}

static inline bool am__carries_chunks(enum am__channel channel)
{
    return channel >= AM__MULTICAST && channel != AM__ENVELOPES;
}

/* A core writes several times faster to lines that it has just read than to lines that another has.
 * So two ranks swap header slots in every second exchange, and readers of chunks swap buffers. */
static inline char *am__ring_slot(const struct am__ring *ring, uint64_t count)
{
    return ring->slots + (count & ring->mask) * ring->stride + (count & 2 ? ring->across : 0);
}

static inline struct am__stamp *am__stamp_of(const char *slot)
{
    return (struct am__stamp *)slot - 1;
}

/* From a chunk's slot to its buffer. It is the writer's until published, and then the reader's. */
static inline ptrdiff_t *am__buffer_distance(const char *slot)
{
    return (ptrdiff_t *)am__stamp_of(slot) - 1;
}

static inline char *am__payload(enum am__channel channel, char *slot)
{
    return am__carries_chunks(channel) ? slot + *am__buffer_distance(slot) : slot;
}

/* The next slot to a peer, or NULL while all are in use. Headers need no credit: each exchange
 * hears from every rank, so whoever starts one knows that all are done with the one two back. */
static inline void *am__reserve(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__ring *ring = &link->endpoints[peer].out[channel];
    if (channel > AM__MULTICAST && ring->conn)
        return am__frame_reserve(ring->conn);
    if (channel >= AM__MULTICAST && ring->count == ring->limit &&
        !am__link_refresh_credit(link, channel, peer))
        return NULL;
    if (am__carries_chunks(channel))
        ring->reserved = ring->count + 1;
    return am__payload(channel, am__ring_slot(ring, ring->count));
}

/* The slot may not be read afterwards, unless it is a header. */
static inline void am__publish(struct am__link *link, enum am__channel channel, int peer,
                               size_t bytes)
{
    struct am__ring *ring = &link->endpoints[peer].out[channel];
    if (channel > AM__MULTICAST && ring->conn) {
        am__frame_publish(ring->conn, bytes);
        return;
    }
    struct am__stamp *stamp = am__stamp_of(am__ring_slot(ring, ring->count));
    stamp->bytes = (uint32_t)bytes;
    /* Release: whoever sees the sequence sees the payload. */
    atomic_store_explicit(&stamp->sequence, am__sequence(ring->count++), memory_order_release);
    if (channel > AM__MULTICAST)
        am__doorbell_ring(&link->doorbells[peer]);
    else
        for (int other = link->wakes[channel].first; other < link->wakes[channel].end; other++)
            am__doorbell_ring(&link->doorbells[other]);
}

/* A peer's next slot, or NULL if it is not published yet. */
static inline const void *am__peek(struct am__link *link, enum am__channel channel, int peer)
{
    const struct am__ring *ring = &link->endpoints[peer].in[channel];
    if (channel > AM__MULTICAST && ring->conn)
        return am__frame_peek(ring->conn);
    char *slot = am__ring_slot(ring, ring->count);
    uint32_t sequence = atomic_load_explicit(&am__stamp_of(slot)->sequence, memory_order_acquire);
    return sequence == am__sequence(ring->count) ? am__payload(channel, slot) : NULL;
}

/* Teams read few of the headers and summaries, and so name them by the number of their exchange,
 * and release none. This gives a local rank's slot, published or not. */
static inline void *am__slot_at(const struct am__link *link, enum am__channel channel, int peer,
                                uint64_t exchange)
{
    return am__ring_slot(&link->endpoints[peer].in[channel], exchange);
}

static inline const void *am__peek_at(const struct am__link *link, enum am__channel channel,
                                      int peer, uint64_t exchange)
{
    const void *slot = am__slot_at(link, channel, peer, exchange);
    /* Acquire: pairs with am__publish. */
    uint32_t sequence = atomic_load_explicit(&am__stamp_of(slot)->sequence, memory_order_acquire);
    return sequence == am__sequence(exchange) ? slot : NULL;
}

/* Of a header or an envelope. */
static inline size_t am__slot_bytes(const void *slot)
{
    return am__stamp_of(slot)->bytes;
}

/* Of the chunk that am__peek has given. */
static inline size_t am__peeked_bytes(struct am__link *link, enum am__channel channel, int peer)
{
    const struct am__ring *ring = &link->endpoints[peer].in[channel];
    return am__slot_bytes(ring->conn ? am__frame_peek(ring->conn)
                                     : am__ring_slot(ring, ring->count));
}

static inline void am__release(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__ring *ring = &link->endpoints[peer].in[channel];
    if (channel > AM__MULTICAST && ring->conn) {
        am__frame_release(ring->conn);
        return;
    }
    if (am__carries_chunks(channel))
        am__swap_buffers(link, channel, peer);
    ring->count++;
    if (channel == AM__HEADERS)
        return;
    /* Release: our reads of the slot are over before the writer may fill it again. */
    atomic_store_explicit(ring->released, ring->count, memory_order_release);
    am__doorbell_ring(&link->doorbells[peer]);
}

/* Reserves, fills and publishes; false while there is no slot. */
static inline bool am__send(struct am__link *link, enum am__channel channel, int peer,
                            const void *payload, size_t bytes)
{
    const struct am__ring *ring = &link->endpoints[peer].out[channel];
    if (ring->conn)
        return am__frame_send(ring->conn, payload, bytes);
    void *slot = am__reserve(link, channel, peer);
    if (!slot)
        return false;
    /* Going through memory is quicker than taking lines back from a distant reader. */
    if (bytes >= link->tuning.uncached_chunk && ring->count >= ring->swapped &&
        !link->oversubscribed)
        am__copy_non_temporal(slot, payload, bytes);
    else
        memcpy(slot, payload, bytes);
    am__publish(link, channel, peer, bytes);
    return true;
}

/* Whether all that was published to a peer will reach it without further steps. */
static inline bool am__flush(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__connection *conn = link->endpoints[peer].out[channel].conn;
    return !conn || am__connection_flush(conn);
}

/* Of a peer that has left: whether all that it published can be peeked at now. */
static inline bool am__all_arrived(const struct am__link *link, enum am__channel channel, int peer)
{
    const struct am__connection *conn = link->endpoints[peer].in[channel].conn;
    return !conn || am__connection_exhausted(conn);
}
