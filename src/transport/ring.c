#include "transport/ring.h"

#include <stdlib.h>

#include "os/clock.h"
#include "transport/remote.h"

enum {
    GROWTH = 4,                  /* from one size of buffer to the next */
    CREDIT_BYTES = AM__LINE_PAIR /* before the slots of a ring to one peer */
};

struct am__duplex am__unopened;

/* The smallest of the channel's sizes of buffer that holds so many bytes. */
static size_t capacity_for(const struct am__tuning *tuning, enum am__channel channel, size_t bytes)
{
    size_t capacity = tuning->slot_bytes[channel];
    while (capacity / GROWTH >= am__max(bytes, tuning->least_buffer))
        capacity /= GROWTH;
    return am__round_up(capacity, AM__LINE_PAIR);
}

static size_t ring_bytes(const struct am__tuning *tuning, enum am__channel channel)
{
    return CREDIT_BYTES + tuning->slots[channel] * am__slot_stride(tuning, channel);
}

/* A slot's capacity never falls, so it takes at most one buffer of each size. */
size_t am__most_ring_bytes(const struct am__tuning *tuning, enum am__channel channel, int readers)
{
    size_t buffers = 0;
    for (size_t capacity = AM__LINE;
         am__carries_chunks(channel) && capacity < tuning->slot_bytes[channel]; buffers += capacity)
        capacity = capacity_for(tuning, channel, capacity + 1);
    buffers *= tuning->slots[channel];
    return channel == AM__MULTICAST ? buffers
                                    : (size_t)readers * (ring_bytes(tuning, channel) + buffers);
}

static _Atomic uint32_t *directory_entry(const struct am__link *link, enum am__channel channel,
                                         int writer, int reader)
{
    size_t row = (size_t)link->endpoints[reader].local * (size_t)link->desc.local_size;
    return &link->directory[row + (size_t)link->endpoints[writer].local]
                .rings[channel - AM__COLL_DATA];
}

static struct am__ring ring_at(const struct am__link *link, enum am__channel channel, char *start)
{
    return (struct am__ring){.slots = start + CREDIT_BYTES + am__slot_front(channel),
                             .stride = am__slot_stride(&link->tuning, channel),
                             .mask = link->tuning.slots[channel] - 1,
                             .released = (_Atomic uint32_t *)start};
}

static bool make_duplex(struct am__link *link, enum am__channel channel, int peer)
{
    struct am__duplex **duplex = &link->endpoints[peer].channels[channel - AM__COLL_DATA];
    struct am__duplex *made = *duplex == &am__unopened ? calloc(1, sizeof *made) : *duplex;
    if (!made)
        return am__fail_out_of_memory(link);
    *duplex = made;
    if (!am__is_remote(link, peer))
        return true;
    made->out.ring.conn = am__make_connection(link, channel, peer, AM__OUTGOING);
    made->out.uncached = SIZE_MAX;
    made->in.conn = am__connection_of(link, channel, peer, AM__INCOMING);
    return made->out.ring.conn || am__fail_out_of_memory(link);
}

/* Threads attach before they run, so only now is it known where this rank's pages will lie. */
static void locate_writer(struct am__link *link)
{
    if (link->is_located)
        return;
    struct am__cpus cpus;
    am__cpus_read(&cpus);
    link->location = am__location_of(&cpus);
    link->is_located = true;
    atomic_store(&am__local_member(link, link->rank)->pool_node, link->location.node);
}

static bool shares_cache(const struct am__link *link, int peer)
{
    return link->location.cache != AM__NO_DOMAIN &&
           link->location.cache == am__local_member(link, peer)->location.cache;
}

static bool has_one_reader(const struct am__link *link, enum am__channel channel)
{
    return channel != AM__MULTICAST || link->desc.local_size <= 2;
}

/* Going through memory is quicker than taking lines back from a distant reader, unless that reader
 * has dirtied them. */
static size_t uncached_chunk(const struct am__link *link, enum am__channel channel, int peer)
{
    bool is_near = channel == AM__MULTICAST || peer == link->rank || shares_cache(link, peer);
    for (int i = 0; channel == AM__MULTICAST && i < link->desc.local_size; i++)
        is_near &= link->locals[i] == link->rank || shares_cache(link, link->locals[i]);
    return is_near || link->oversubscribed ? SIZE_MAX : link->tuning.uncached_chunk;
}

static bool open_outgoing(struct am__link *link, enum am__channel channel, int peer)
{
    if (channel > AM__MULTICAST && !make_duplex(link, channel, peer))
        return false;
    struct am__writer *writer = am__writer_to(link, channel, peer);
    struct am__ring *ring = &writer->ring;
    if (ring->conn)
        return true;
    locate_writer(link);
    if (channel > AM__MULTICAST) {
        char *start = am__pool_take(link, ring_bytes(&link->tuning, channel));
        if (!start)
            return false;
        *ring = ring_at(link, channel, start);
        atomic_store(directory_entry(link, channel, link->rank, peer),
                     (uint32_t)((size_t)(start - link->segment->base) / AM__LINE_PAIR));
    }
    for (uint64_t slot = 0; am__carries_chunks(channel) && slot <= ring->mask; slot++)
        am__buffer_of(am__ring_slot(ring, slot))->capacity = AM__LINE;
    writer->limit = ring->mask + 1;
    writer->uncached = uncached_chunk(link, channel, peer);
    if (has_one_reader(link, channel) && am__may_dirty(link))
        writer->reader = channel == AM__MULTICAST
                             ? &link->local_members[link->desc.local_size - 1 - link->local_rank]
                             : am__local_member(link, peer);
    return true;
}

/* A receive from any source polls every peer, so this takes no memory until one has written. */
bool am__open_incoming(struct am__link *link, enum am__channel channel, int peer)
{
    if (am__is_remote(link, peer))
        return (channel != AM__ENVELOPES || am__connection_of(link, channel, peer, AM__INCOMING)) &&
               make_duplex(link, channel, peer);
    size_t offset = atomic_load(directory_entry(link, channel, peer, link->rank));
    if (!offset || !make_duplex(link, channel, peer))
        return false;
    am__duplex_with(link, channel, peer)->in =
        ring_at(link, channel, link->segment->base + offset * AM__LINE_PAIR);
    return true;
}

static uint32_t slots_unreleased(const struct am__ring *ring, const _Atomic uint32_t *released)
{
    /* Acquire: pairs with am__release. */
    return (uint32_t)ring->count - atomic_load_explicit(released, memory_order_acquire);
}

void am__refresh_credit(const struct am__link *link, enum am__channel channel,
                        struct am__writer *writer)
{
    const struct am__ring *ring = &writer->ring;
    size_t in_use = channel == AM__MULTICAST ? 0 : slots_unreleased(ring, ring->released);
    for (int reader = 0; channel == AM__MULTICAST && reader < link->desc.local_size; reader++)
        if (reader != link->local_rank)
            in_use = am__max(in_use, slots_unreleased(ring, am__multicast_credit(
                                                                link, link->local_rank, reader)));
    writer->limit = ring->count - in_use + ring->mask + 1;
}

static bool grow_buffer(struct am__link *link, enum am__channel channel, char *slot, size_t bytes)
{
    size_t capacity = capacity_for(&link->tuning, channel, bytes);
    const char *buffer = am__pool_take(link, capacity);
    if (buffer)
        *am__buffer_of(slot) = (struct am__buffer){buffer - slot, capacity};
    return buffer;
}

void *am__reserve_slowly(struct am__link *link, enum am__channel channel, int peer, size_t bytes)
{
    if (AM__UNLIKELY(!am__writer_to(link, channel, peer)->limit) &&
        !open_outgoing(link, channel, peer))
        return NULL;
    struct am__writer *writer = am__writer_to(link, channel, peer);
    const struct am__ring *ring = &writer->ring;
    if (AM__UNLIKELY(ring->conn))
        return am__frame_reserve(ring->conn, bytes);
    if (ring->count == writer->limit)
        am__refresh_credit(link, channel, writer);
    char *slot = am__ring_slot(ring, ring->count);
    if (ring->count == writer->limit ||
        (am__carries_chunks(channel) && bytes > am__buffer_of(slot)->capacity &&
         !grow_buffer(link, channel, slot, bytes)))
        return NULL;
    writer->reserved = ring->count + 1;
    return am__payload(channel, slot);
}

/* Keeps the buffer for a coming slot to that peer, which gets that slot's instead. */
static bool swap_buffers(struct am__link *link, enum am__channel channel, int peer, char *read)
{
    struct am__writer *out = am__writer_to(link, channel, peer);
    if (!out->limit || atomic_load(&am__local_member(link, peer)->pool_node) != link->location.node)
        return false;
    /* A reserved slot is never chosen, as its writer holds the address of its buffer. */
    out->swapped = am__max(out->swapped, out->reserved);
    if (out->swapped == out->limit)
        am__refresh_credit(link, channel, out);
    char *unwritten = am__ring_slot(&out->ring, out->swapped);
    if (out->swapped == out->limit ||
        am__buffer_of(unwritten)->capacity != am__buffer_of(read)->capacity)
        return false;
    out->swapped++;
    char *warm = am__payload(channel, read), *cold = am__payload(channel, unwritten);
    am__buffer_of(read)->distance = cold - read;
    am__buffer_of(unwritten)->distance = warm - unwritten;
    return true;
}

static int64_t time_dirtying(const char *lines, size_t bytes)
{
    int64_t start = am__now();
    am__dirty_lines(lines, bytes);
    atomic_thread_fence(memory_order_seq_cst); /* the stores are over before the clock is read */
    return am__now() - start;
}

/* Some CPUs give a reader the only copy of lines that another core has written. Dirtying them then
 * costs about what a second pass does, and spares their writer much more. Elsewhere it would only
 * move the cost to the reader. So a rank times its first passes. */
void am__dirty_if_cheap(struct am__link *link, const char *lines, size_t bytes)
{
    enum { TRIALS = 9, LEAST_TIMED = 4 << 10, CHEAP = 3 };
    struct am__local_member *self = am__local_member(link, link->rank);
    if (AM__LIKELY(link->dirtying_trials == TRIALS) || bytes < LEAST_TIMED) {
        if (am__dirties_lines(self))
            am__dirty_lines(lines, bytes);
        return;
    }
    int64_t first = time_dirtying(lines, bytes);
    link->cheap_trials += first <= CHEAP * time_dirtying(lines, bytes);
    if (++link->dirtying_trials == TRIALS && link->cheap_trials < TRIALS / 3)
        atomic_store_explicit(&self->keeps_lines_clean, true, memory_order_relaxed);
}

/* The reader then sets the pace, and should not spend time to spare the writer's. */
static bool is_writer_well_ahead(const struct am__link *link, enum am__channel channel, int peer)
{
    enum { LEAD = 2 };
    if (channel != AM__MULTICAST) {
        const struct am__ring *ring = &am__duplex_with(link, channel, peer)->in;
        return am__is_published(am__ring_slot(ring, ring->count + LEAD), ring->count + LEAD);
    }
    uint64_t count = link->endpoints[peer].released[channel] + LEAD;
    return am__is_published(am__multicast_slot(link, peer, count), count);
}

void am__recycle_buffer(struct am__link *link, enum am__channel channel, int peer, char *read)
{
    if (peer != link->rank && has_one_reader(link, channel) &&
        !swap_buffers(link, channel, peer, read) && am__may_dirty(link) &&
        !is_writer_well_ahead(link, channel, peer))
        am__dirty_if_cheap(link, am__payload(channel, read), am__slot_bytes(read));
}

void am__close_rings(struct am__link *link)
{
    for (int peer = 0; peer < link->size; peer++)
        for (int i = 0; i < AM__PAIR_CHANNELS; i++)
            if (link->endpoints[peer].channels[i] != &am__unopened)
                free(link->endpoints[peer].channels[i]);
}
