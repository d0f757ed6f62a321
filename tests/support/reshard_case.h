/* A seeded change of a tensor's placement, for am_reshard. */
#pragma once

#include "support/general_case.h"

struct side {
    am_placement placement;
    struct split_case cut;
};

struct reshard_case {
    struct side from, to;
    struct shape shape;
    uint64_t seed;
};

static inline bool side_is(const struct side *side, am_placement_kind kind)
{
    return side->placement.kind == kind;
}

/* The turn picks the pair of placements. Of the case's call, only `in` and `out` are set. */
void generate_reshard(struct generator *gen, struct general_case *test,
                      struct reshard_case *change);
