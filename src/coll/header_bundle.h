/* A bundle is what the headers of a set of ranks come to, as it travels between the leaders of
 * teams: their common word, and records in rank order. A record is either the partial of one
 * subtree of an inline reduction, or a header that other hosts need. Any change here needs a new
 * AM__WIRE_VERSION. */
#pragma once

#include "coll/header.h"
#include "reduce/subtree.h"

/* Its payload follows, padded to 8 bytes. It stands where a slot has its stamp, so that
 * am__slot_bytes works on that payload. */
struct am__record {
    uint16_t first, ranks;
    uint32_t bytes;
};

struct am__bundle {
    uint32_t bytes;       /* of all, this included */
    uint32_t local_flags; /* those that all ranks of the reader's host have set */
    uint64_t word; /* the ranks' signature and the flags that all have set, or AM__MISMATCHED */
};

/* What an inline reduction's headers carry. With a count of 0, records are headers. */
struct am__inline_reduction {
    struct am__reduction reduction;
    size_t count;
};

static inline uint64_t am__join_words(uint64_t one, uint64_t other)
{
    return am__signature_of(one) == am__signature_of(other) ? one & other : AM__MISMATCHED;
}

/* Whether the records under that word are partials. */
static inline bool am__carries_partials(uint64_t word, const struct am__inline_reduction *inlined)
{
    return inlined->count && word & AM__INLINED;
}

static inline size_t am__record_bytes(size_t payload)
{
    return sizeof(struct am__record) + am__round_up(payload, sizeof(uint64_t));
}

static inline void am__bundle_start(struct am__bundle *bundle, uint64_t word)
{
    *bundle = (struct am__bundle){sizeof *bundle, .word = word};
}

/* Returns where the payload goes. The caller has made sure of the room. */
void *am__bundle_append(struct am__bundle *bundle, int first, int ranks, size_t bytes);

/* Appends the partial of each subtree that the terms make up. */
void am__bundle_append_partials(struct am__bundle *bundle, struct am__terms terms,
                                const struct am__inline_reduction *inlined);

/* The record after `at`, or with NULL the first. */
const struct am__record *am__bundle_next(const struct am__bundle *bundle,
                                         const struct am__record *at);

/* For a bundle from the network, whose word is that of this rank's own call. */
bool am__bundle_is_sound(const struct am__bundle *bundle, int size,
                         const struct am__inline_reduction *inlined);

/* Joins sound bundles into one that needs no more room than they do together. `terms` has room for
 * all ranks. False if a rank is in two of them. */
bool am__bundle_join(struct am__bundle *joined, const struct am__bundle *const *bundles, int count,
                     struct am__term *terms, const struct am__inline_reduction *inlined);
