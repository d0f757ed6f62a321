/* Every size and switch point, derived from a few facts that all ranks share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each lane is an ordered stream of its own, so traffic on one never blocks another. */
enum am__channel {
    AM__HEADERS,   /* to everyone: what each collective starts with */
    AM__MULTICAST, /* to everyone: chunks that all ranks need */
    AM__COLL_DATA, /* to one peer: a collective's chunks */
    AM__ENVELOPES, /* to one peer: small sends, offers and replies */
    AM__P2P_DATA,  /* to one peer: chunks of matched sends */
    AM__CHANNELS
};

enum { AM__SMALLEST_CHUNK = 64, AM__DESCRIPTION_BYTES = 2048 };

/* Rank 0's view of the machine, and its options. */
struct am__tuning_params {
    uint64_t core_cache, last_cache;
    uint64_t chunk_limit; /* 0: none */
};

struct am__tuning {
    size_t slot_bytes[AM__CHANNELS];
    unsigned slots[AM__CHANNELS]; /* a power of two */
    size_t chosen_chunk;          /* by the program, or 0 */
    size_t chunk;                 /* through a slot to everyone */
    size_t pair_chunk;            /* through a slot to one peer */
    size_t zero_copy_chunk;       /* read in place between looks at the failure flag */
    size_t eager;                 /* the largest send that does not wait for its receive */
    size_t inline_bytes;          /* the largest input that travels with its header */
    size_t uncached;              /* the smallest output that is written past the caches */
    size_t uncached_chunk; /* likewise, of chunks for which no trade has brought a warm buffer */
    size_t remote_chunk;   /* in a frame to another host */
    size_t remote_inline_bytes; /* the largest partial or broadcast that rides between hosts */
    size_t segment;             /* of partials, reduced between hosts before the next are begun */
};

/* All hosts derive the same, apart from pair_chunk, uncached_chunk and the slots. */
void am__tune(struct am__tuning *tuning, const struct am__tuning_params *params, int size,
              int local_size);
