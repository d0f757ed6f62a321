/* A link is one rank's means of reaching all ranks of a communicator. To each peer it has several
 * channels: rings of slots in shared memory, or on another host framed connections. Four operations
 * work on both, and none blocks: a writer reserves a slot and publishes it, and a reader peeks at
 * the slot and releases it. */
#pragma once

#include <pthread.h>
#include <string.h>

#include "tensor/view_parallel.h"
#include "topo/hosts.h"
#include "topo/teams.h"
#include "transport/arena.h"
#include "transport/control_block.h"
#include "transport/framing.h"
#include "transport/ring.h"
#include "transport/slot_pool.h"
#include "util/copy.h"

enum { AM__EVERYONE = 0 }; /* the peer to name when writing to a channel to everyone */

/* What a rank keeps for each peer, whether or not they talk. */
struct am__endpoint {
    struct am__duplex *channels[AM__PAIR_CHANNELS];
    uint32_t released[AM__MULTICAST + 1]; /* of the peer's slots to everyone */
    int local;                            /* its place among this host's ranks, or -1 */
};

/* Something of which each rank of this host has one. */
struct am__strided {
    char *first;
    ptrdiff_t stride;
};

enum { AM__HEADER_CYCLE = 4 }; /* exchanges, after which headers lie in the same places again */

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
    struct am__local_member *local_members;
    struct am__directory_entry *directory; /* by local reader, then by local writer */
    struct am__endpoint *endpoints;        /* by peer */
    /* The slots to everyone. A core writes several times faster to lines that it has just read than
     * to lines that another has, so two ranks swap header slots in every second exchange. */
    struct am__strided exchange_slots[AM__MULTICAST][AM__HEADER_CYCLE];
    struct am__strided multicast_slots;
    struct am__strided multicast_credits; /* a reader's, by local writer */
    uint64_t posted[AM__MULTICAST];       /* headers and summaries of this rank */
    struct am__writer multicast;
    struct am__slot_pool pool;
    struct am__domain location; /* of the thread that first needed the pool */
    bool is_located;
    struct am__tuning tuning;
    size_t team_inline_bytes; /* from am__team_inline_bytes, if it has teams */
    struct am__segment_desc desc;
    int local_rank; /* among those of this host */
    int *locals;    /* the ranks of this host, in order */
    /* For each channel to everyone, the ranks whose doorbells a published slot rings. */
    struct am__rank_range {
        int first, end;
    } wakes[AM__MULTICAST + 1];
    bool one_process;    /* all ranks are threads of this one */
    bool oversubscribed; /* the job has more ranks than CPUs */
    bool always_copy;
    int dirtying_trials, cheap_trials; /* see ring.c */
    struct am__parallel parallel;
    struct am__arena *arena;
    struct am__mapping *segment;
    uint64_t *ancestors; /* the ranges of the communicators that this one was split from */
    size_t ancestor_count;
    pthread_mutex_t report_lock; /* abort may race with a failing call */
};

/* Where a new communicator's ranks come from. */
struct am__origin {
    const struct am__link *parent;
    const int *ranks; /* each one's in the parent, or negative */
};

/* Allocates a segment. `origin` is NULL for ranks that join. The caller unmaps `segment`, after a
 * failure too, but not before it has attached a rank. */
am_status am__segment_create(struct am__segment_desc *desc, struct am__arena *arena,
                             const struct am__origin *origin, struct am__mapping **segment);

/* Each rank attaches, and completes its link once all have. `remote_desc` is NULL on one host. */
am_status am__link_attach(struct am__link *link, struct am__arena *arena,
                          const struct am__segment_desc *desc, int rank,
                          const struct am__remote_desc *remote_desc);
am_status am__link_complete(struct am__link *link);

/* Reserves the pages of the slots that every collective needs: this rank's, or those of all ranks
 * that one thread makes for others to run. */
am_status am__link_back(struct am__link *link);
am_status am__link_back_all(struct am__link *link);

/* Marks this rank as having left. A registered link goes through am__leave instead. */
void am__link_detach(struct am__link *link);
void am__mark_left(struct am__link *link, int rank);
void am__note_leaver(struct am__link *link, uint64_t leaver);

/* Both fail the communicator, and return false. */
bool am__fail_garbled(struct am__link *link, int peer);
bool am__fail_out_of_memory(struct am__link *link);
/* Only sets this thread's error: what came on an encrypted connection is not what was sent. */
am_status am__fail_altered(int rank, int peer);

/* NULL on one host. */
const struct am__peer_info *am__peer_infos(const struct am__link *link);

void am__wake_all(const struct am__link *link);

/* In ring.c. The first opens the ring, asks for credit and enlarges the buffer, as far as needed.
 */
void *am__reserve_slowly(struct am__link *link, enum am__channel channel, int peer, size_t bytes);
/* Raises an open ring's limit by what its readers have released. */
void am__refresh_credit(const struct am__link *link, enum am__channel channel,
                        struct am__writer *writer);
/* False until the peer has opened its end. */
bool am__open_incoming(struct am__link *link, enum am__channel channel, int peer);
/* Makes the buffer of a slot that was just read quick to fill again, for this rank or its writer.
 */
void am__recycle_buffer(struct am__link *link, enum am__channel channel, int peer, char *read);
void am__dirty_if_cheap(struct am__link *link, const char *lines, size_t bytes);
void am__close_rings(struct am__link *link);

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
    return link->endpoints[rank].local < 0;
}

static inline struct am__local_member *am__local_member(const struct am__link *link, int rank)
{
    return &link->local_members[link->endpoints[rank].local];
}

/* Dirtying pays only if the reader has a core of its own, and has read all on that core. */
static inline bool am__may_dirty(const struct am__link *link)
{
    return !link->oversubscribed && link->desc.params.threads <= 1;
}

static inline bool am__dirties_lines(const struct am__local_member *member)
{
    return !atomic_load_explicit(&member->keeps_lines_clean,
                                 memory_order_relaxed); /* only a hint */
}

/* The most bytes for one slot to a peer, on a channel of chunks. */
static inline size_t am__chunk_to(const struct am__link *link, int peer)
{
    return am__is_remote(link, peer) ? link->tuning.remote_chunk : link->tuning.pair_chunk;
}

static inline char *am__strided_at(const struct am__strided *strided, int local)
{
    return strided->first + local * strided->stride;
}

/* Writer and reader are counted among the ranks of this host. */
static inline _Atomic uint32_t *am__multicast_credit(const struct am__link *link, int writer,
                                                     int reader)
{
    return (_Atomic uint32_t *)am__strided_at(&link->multicast_credits, reader) + writer;
}

static inline struct am__duplex *am__duplex_with(const struct am__link *link,
                                                 enum am__channel channel, int peer)
{
    return link->endpoints[peer].channels[channel - AM__COLL_DATA];
}

/* On any channel but those of headers and summaries. */
static inline struct am__writer *am__writer_to(struct am__link *link, enum am__channel channel,
                                               int peer)
{
    return channel == AM__MULTICAST ? &link->multicast : &am__duplex_with(link, channel, peer)->out;
}

/* Teams read few of the headers and summaries, and so name them by the number of their exchange,
 * and release none. This gives a local rank's slot, published or not. */
static inline void *am__slot_at(const struct am__link *link, enum am__channel channel, int peer,
                                uint64_t exchange)
{
    return am__strided_at(&link->exchange_slots[channel][exchange % AM__HEADER_CYCLE],
                          link->endpoints[peer].local);
}

static inline const void *am__peek_at(const struct am__link *link, enum am__channel channel,
                                      int peer, uint64_t exchange)
{
    const void *slot = am__slot_at(link, channel, peer, exchange);
    return am__is_published(slot, exchange) ? slot : NULL;
}

static inline char *am__next_exchange_slot(const struct am__link *link, enum am__channel channel)
{
    return am__strided_at(&link->exchange_slots[channel][link->posted[channel] % AM__HEADER_CYCLE],
                          link->local_rank);
}

/* The next slot to a peer, with room for so many bytes. NULL while all are in use, and after a lack
 * of memory has failed the communicator. Headers need no credit: each exchange hears from every
 * rank, so whoever starts one knows that all are done with the one two back. */
static inline void *am__reserve_bytes(struct am__link *link, enum am__channel channel, int peer,
                                      size_t bytes)
{
    if (channel < AM__MULTICAST)
        return am__next_exchange_slot(link, channel);
    struct am__writer *writer = am__writer_to(link, channel, peer);
    const struct am__ring *ring = &writer->ring;
    if (channel > AM__MULTICAST && ring->conn)
        return am__frame_reserve(ring->conn, bytes);
    if (ring->count == writer->limit)
        return am__reserve_slowly(link, channel, peer, bytes);
    char *slot = am__ring_slot(ring, ring->count);
    if (!am__carries_chunks(channel))
        return slot;
    if (AM__UNLIKELY(bytes > am__buffer_of(slot)->capacity))
        return am__reserve_slowly(link, channel, peer, bytes);
    writer->reserved = ring->count + 1;
    return am__payload(channel, slot);
}

/* With room for the channel's largest payload. For a short chunk that wastes memory. */
static inline void *am__reserve(struct am__link *link, enum am__channel channel, int peer)
{
    bool is_chunk_to_one = channel > AM__MULTICAST && am__carries_chunks(channel);
    return am__reserve_bytes(link, channel, peer,
                             is_chunk_to_one ? am__chunk_to(link, peer)
                                             : link->tuning.slot_bytes[channel]);
}

static inline void am__stamp_slot(char *slot, uint64_t count, size_t bytes)
{
    am__stamp_of(slot)->bytes = (uint32_t)bytes;
    /* Release: whoever sees the sequence sees the payload. */
    atomic_store_explicit(&am__stamp_of(slot)->sequence, am__sequence(count), memory_order_release);
}

/* The slot may not be read afterwards, unless it is a header. */
static inline void am__publish(struct am__link *link, enum am__channel channel, int peer,
                               size_t bytes)
{
    if (channel < AM__MULTICAST) {
        char *slot = am__next_exchange_slot(link, channel);
        am__stamp_slot(slot, link->posted[channel]++, bytes);
    } else {
        struct am__ring *ring = &am__writer_to(link, channel, peer)->ring;
        if (channel > AM__MULTICAST && ring->conn) {
            am__frame_publish(ring->conn, bytes);
            return;
        }
        uint64_t count = ring->count++;
        am__stamp_slot(am__ring_slot(ring, count), count, bytes);
    }
    if (channel > AM__MULTICAST)
        am__doorbell_ring(&link->doorbells[peer]);
    else
        for (int other = link->wakes[channel].first; other < link->wakes[channel].end; other++)
            am__doorbell_ring(&link->doorbells[other]);
}

static inline char *am__multicast_slot(const struct am__link *link, int peer, uint64_t count)
{
    return am__strided_at(&link->multicast_slots, link->endpoints[peer].local) +
           (count & link->multicast.ring.mask) * AM__LINE_PAIR;
}

/* A local peer's next slot, published or not. A ring from it must be open. */
static inline char *am__incoming_slot(const struct am__link *link, enum am__channel channel,
                                      int peer)
{
    if (channel > AM__MULTICAST) {
        const struct am__ring *ring = &am__duplex_with(link, channel, peer)->in;
        return am__ring_slot(ring, ring->count);
    }
    const struct am__endpoint *endpoint = &link->endpoints[peer];
    if (channel < AM__MULTICAST)
        return am__slot_at(link, channel, peer, endpoint->released[channel]);
    return am__multicast_slot(link, peer, endpoint->released[channel]);
}

/* A peer's next slot, or NULL if it is not published yet. */
static inline const void *am__peek(struct am__link *link, enum am__channel channel, int peer)
{
    uint64_t count;
    if (channel > AM__MULTICAST) {
        const struct am__ring *ring = &am__duplex_with(link, channel, peer)->in;
        if (AM__UNLIKELY(!ring->slots)) {
            if (!ring->conn && !am__open_incoming(link, channel, peer))
                return NULL;
            ring = &am__duplex_with(link, channel, peer)->in;
            if (ring->conn)
                return am__frame_peek(ring->conn);
        }
        count = ring->count;
    } else {
        count = link->endpoints[peer].released[channel];
    }
    char *slot = am__incoming_slot(link, channel, peer);
    return am__is_published(slot, count) ? am__payload(channel, slot) : NULL;
}

/* Of a header or an envelope. */
static inline size_t am__slot_bytes(const void *slot)
{
    return am__stamp_of(slot)->bytes;
}

/* Of the chunk that am__peek has given. */
static inline size_t am__peeked_bytes(struct am__link *link, enum am__channel channel, int peer)
{
    return am__slot_bytes(am__is_remote(link, peer)
                              ? am__frame_peek(am__duplex_with(link, channel, peer)->in.conn)
                              : am__incoming_slot(link, channel, peer));
}

static inline void am__release(struct am__link *link, enum am__channel channel, int peer)
{
    enum { WORTH_SWAPPING = 512 };
    struct am__endpoint *endpoint = &link->endpoints[peer];
    if (channel < AM__MULTICAST) {
        endpoint->released[channel]++;
        return;
    }
    struct am__ring *ring =
        channel > AM__MULTICAST ? &am__duplex_with(link, channel, peer)->in : NULL;
    if (channel > AM__MULTICAST && ring->conn) {
        am__frame_release(ring->conn);
        return;
    }
    char *slot = am__incoming_slot(link, channel, peer);
    if (am__carries_chunks(channel) && am__slot_bytes(slot) >= WORTH_SWAPPING)
        am__recycle_buffer(link, channel, peer, slot);
    /* Release: our reads of the slot are over before the writer may fill it again. */
    if (channel > AM__MULTICAST)
        atomic_store_explicit(ring->released, (uint32_t)++ring->count, memory_order_release);
    else
        atomic_store_explicit(am__multicast_credit(link, endpoint->local, link->local_rank),
                              ++endpoint->released[channel], memory_order_release);
    am__doorbell_ring(&link->doorbells[peer]);
}

/* Reserves, fills and publishes a chunk. After false it must be given the same chunk again. */
static inline bool am__send(struct am__link *link, enum am__channel channel, int peer,
                            const void *payload, size_t bytes)
{
    struct am__connection *conn = am__writer_to(link, channel, peer)->ring.conn;
    if (conn)
        return am__frame_send(conn, payload, bytes);
    void *slot = am__reserve_bytes(link, channel, peer, bytes);
    if (!slot)
        return false;
    const struct am__writer *writer = am__writer_to(link, channel, peer);
    bool uncached = bytes >= writer->uncached && writer->ring.count >= writer->swapped &&
                    !(writer->reader && am__dirties_lines(writer->reader));
    if (am__is_worth_spreading(&link->parallel, bytes))
        am__spread_memcpy(&link->parallel, slot, payload, bytes, uncached);
    else if (uncached)
        am__copy_non_temporal(slot, payload, bytes);
    else
        memcpy(slot, payload, bytes);
    am__publish(link, channel, peer, bytes);
    return true;
}

/* Whether all that was published to a peer will reach it without further steps. */
static inline bool am__flush(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__connection *conn = am__writer_to(link, channel, peer)->ring.conn;
    return !conn || am__connection_flush(conn);
}
