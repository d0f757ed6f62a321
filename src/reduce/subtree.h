/* Reduces a run of neighbouring nodes of the fixed tree to the partial of the subtree that they
 * make up. With it a team of ranks does its own part of a reduction. See reduce/partial.h. */
#pragma once

#include "reduce/partial.h"
#include "util/parallel.h"

/* One node's values. */
struct am__term {
    int first, ranks;
    const char *values;
    double factor; /* of a rank's own input, for AM_SCALED_SUM */
};

struct am__terms {
    const struct am__term *list; /* in rank order, with no rank twice */
    int count;
    bool are_inputs; /* each is one rank's input, and not a partial */
};

/* Takes the terms of the largest subtree off the front. reduction->parts is the whole tree's. */
struct am__terms am__take_subtree(struct am__terms *terms, const struct am__reduction *reduction);

static inline int am__ranks_of(struct am__terms subtree)
{
    const struct am__term *last = &subtree.list[subtree.count - 1];
    return last->first + last->ranks - subtree.list[0].first;
}

/* If partials are plain, `partial` may be the values of one of the terms. */
void am__reduce_subtree(const struct am__reduction *reduction, struct am__terms subtree,
                        void *partial, size_t count);

/* The same for the whole tree, and rounded. `out` may always be one of the inputs. */
void am__reduce_root(const struct am__reduction *reduction, struct am__terms tree, void *out,
                     size_t count);

/* The same two, spread over the program's threads if that is worth it. */
void am__parallel_reduce_subtree(const struct am__parallel *parallel,
                                 const struct am__reduction *reduction, struct am__terms subtree,
                                 void *partial, size_t count);
void am__parallel_reduce_root(const struct am__parallel *parallel,
                              const struct am__reduction *reduction, struct am__terms tree,
                              void *out, size_t count);
