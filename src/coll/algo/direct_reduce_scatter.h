/* The steps of the direct reduce-scatter, which is also the first half of two-shot. */
#pragma once

#include "coll/collective.h"

/* Empty shares have none, so that a short call on many ranks touches few pages. */
struct am__share {
    int rank;
    struct am__chunk_transfer transfer;
};

struct am__reduce_scatter {
    size_t chunk;   /* of the input */
    size_t wide;    /* bytes in an element of a partial; 0 unless the reduction is by subtrees */
    char *partials; /* then, for this rank's own */
    struct am__chunk_transfer own;    /* the range of the input that this rank reduces */
    struct am__share *outgoing, *end; /* the caller sets the first, with room for every rank */
};

/* The shares are those of the call's split, or with `evenly` equal ranges of the whole input. */
am_status am__reduce_scatter_start(struct am__collective *call, struct am__reduce_scatter *state,
                                   bool evenly, size_t zero_copy_chunk);

/* Sends a chunk to each peer that has room. Returns whether it sent any. */
bool am__send_shares(struct am__collective *call, struct am__reduce_scatter *state);

/* The bytes of this rank's next chunk once all peers' parts of it are there, and until then 0. */
size_t am__next_reducible(struct am__collective *call, const struct am__reduce_scatter *state);

/* Reduces that chunk into `slot`, or with NULL into the output; false if the call has failed. The
 * caller then releases it, which hands the peers their slots back. */
bool am__reduce_share(struct am__collective *call, const struct am__reduce_scatter *state,
                      size_t bytes, char *slot);
void am__release_share(struct am__collective *call, struct am__reduce_scatter *state, size_t bytes);

bool am__shares_complete(struct am__collective *call, const struct am__reduce_scatter *state);
