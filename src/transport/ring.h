/* A ring is a channel in shared memory: a few slots with a single writer. Its memory follows its
 * use. A ring to one peer does not exist until its writer opens it, and enters it in the reader's
 * row of the segment's directory. A slot for chunks starts with room for one cache line, and gets a
 * larger buffer when a chunk needs one. Any change to what is shared needs a new AM__WIRE_VERSION.
 *
 * link.h has the operations that every call uses, and ring.c their slow paths. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "topo/tuning.h"
#include "util/compiler.h"

/* Those from AM__COLL_DATA on lead to one peer. */
enum { AM__PAIR_CHANNELS = AM__CHANNELS - AM__COLL_DATA };

/* Lies just before a slot's payload: on the channels of small payloads, in the same cache line. */
struct am__stamp {
    _Atomic uint32_t sequence;
    uint32_t bytes;
};

/* Lies just before a chunk's stamp. It is the writer's until published, and then the reader's. */
struct am__buffer {
    ptrdiff_t distance; /* from the slot */
    size_t capacity;
};

/* Where a writer's rings to one reader are: in line pairs from the segment's start, or 0. */
struct am__directory_entry {
    _Atomic uint32_t rings[AM__PAIR_CHANNELS];
};

/* What either end knows of a ring. It is all zeros until it is opened. */
struct am__ring {
    char *slots;
    size_t stride;
    uint64_t mask;
    uint64_t count;              /* slots published, or released */
    _Atomic uint32_t *released;  /* the reader's count, where the writer can see it */
    struct am__connection *conn; /* instead of all that, to another host */
};

struct am__writer {
    struct am__ring ring;
    uint64_t limit;    /* the count that it may reach before asking again */
    uint64_t reserved; /* slots below this have been handed out, and keep their buffers */
    uint64_t swapped;  /* slots below this have had a buffer from am__recycle_buffer */
    size_t uncached;   /* the smallest chunk that gets non-temporal stores, in an unswapped slot */
    const struct am__local_member *reader; /* if there is just one, which may dirty lines */
};

/* A channel to one peer, and the same channel from it. */
struct am__duplex {
    struct am__writer out;
    struct am__ring in;
};

/* Stands for every one that is not in use yet, and is never written to. */
extern struct am__duplex am__unopened;

static inline bool am__carries_chunks(enum am__channel channel)
{
    return channel >= AM__MULTICAST && channel != AM__ENVELOPES;
}

static inline size_t am__slot_stride(const struct am__tuning *tuning, enum am__channel channel)
{
    return am__carries_chunks(channel)
               ? AM__LINE_PAIR
               : am__round_up(AM__LINE + tuning->slot_bytes[channel], AM__LINE_PAIR);
}

/* From the start of a ring's slots to the first payload. */
static inline size_t am__slot_front(enum am__channel channel)
{
    return am__carries_chunks(channel) ? AM__LINE : sizeof(struct am__stamp);
}

static inline char *am__ring_slot(const struct am__ring *ring, uint64_t count)
{
    return ring->slots + (count & ring->mask) * ring->stride;
}

/* Sequences start just short of wrapping, so that every job of some length tests the wrap. */
static inline uint32_t am__sequence(uint64_t count)
{
    return (uint32_t)count - 1000;
}

static inline struct am__stamp *am__stamp_of(const char *slot)
{
    return (struct am__stamp *)slot - 1;
}

static inline bool am__is_published(const char *slot, uint64_t count)
{
    /* Acquire: pairs with am__publish. */
    return atomic_load_explicit(&am__stamp_of(slot)->sequence, memory_order_acquire) ==
           am__sequence(count);
}

static inline struct am__buffer *am__buffer_of(const char *slot)
{
    return (struct am__buffer *)am__stamp_of(slot) - 1;
}

static inline char *am__payload(enum am__channel channel, char *slot)
{
    return am__carries_chunks(channel) ? slot + am__buffer_of(slot)->distance : slot;
}

/* The most that one writer's rings on a channel can take from the pool, with so many readers. */
size_t am__most_ring_bytes(const struct am__tuning *tuning, enum am__channel channel, int readers);
