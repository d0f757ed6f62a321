/* A seeded change of a tensor's placement, for am_reshard. */
#ifndef TESTS_SUPPORT_RESHARDING_H
#define TESTS_SUPPORT_RESHARDING_H

#include "support/scene.h"

struct side {
    am_placement placement;
    struct cut cut;
};

struct change {
    struct side from, to;
    struct shape shape;
    uint64_t seed;
};

static inline bool side_is(const struct side *side, am_placement_kind kind)
{
    return side->placement.kind == kind;
}

/* The turn picks the pair of placements. Of the scene's call, only `in` and `out` are set. */
void scene_reshard(struct draw *draw, struct scene *scene, struct change *change);

#endif
