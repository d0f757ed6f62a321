/* The state of the direct algorithm, for those that build on it. */
#pragma once

#include "coll/collective.h"

struct am__direct_peer {
    struct am__chunk_transfer to, from;
    struct am__view source; /* of `from`, with zero copy */
};

struct am__direct {
    size_t chunk;
    bool multicasts;
    int first, end; /* the peers to deal with, in turn: all, or a call's root alone */
    struct am__own_copy own;
    struct am__direct_peer *peers; /* by rank; set by the caller */
};

am_status am__direct_start(struct am__collective *call, struct am__direct *direct);
bool am__direct_step(struct am__collective *call, void *state);
