/* A reduction by subtrees is one in which each rank sends a partial for every subtree that it
 * holds, and operands keep their order. Reductions over parts run so, and operations without a
 * kernel. The forest is all ranks' subtrees, which every rank works out from the runs in the
 * headers. */
#pragma once

#include "allmesh/split.h"
#include "reduce/subtree.h"
#include "topo/teams.h"

struct am__collective;

/* Kept from call to call, as programs repeat their cuts. */
struct am__forest {
    struct am__runs runs;
    struct am__run *lists;        /* room for two: those of `runs`, and those just read */
    struct am__subtree *subtrees; /* whose children are the ranks */
    struct am__term *terms;       /* one for each, whose values the algorithm sets */
    int count, most;              /* in all, and of any one rank */
    int *held;                    /* how many each rank has */
    struct am__teams *teams;      /* with these subtrees; NULL if the communicator is flat */
};

void am__forest_release(struct am__forest *forest);

/* Once the headers agree. All ranks get AM_ERR_MISMATCH if a part has no holder, or two. */
am_status am__resolve_forest(struct am__collective *call);

/* Sets the terms from each rank's partials, which lie `stride` bytes apart. */
struct am__terms am__forest_terms(struct am__forest *forest, const void *const *partials,
                                  size_t stride);

/* A run, as the length in a header tells it. */
static inline uint64_t am__pack_run(am_range run)
{
    return (uint64_t)run.start << 32 | run.length;
}

static inline am_range am__unpack_run(uint64_t packed)
{
    return (am_range){packed >> 32, (uint32_t)packed};
}
