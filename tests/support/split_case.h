/* A seeded split of any kind, with the ranges that its rule gives, worked out without the library.
 */
#pragma once

#include "support/array.h"
#include "support/job.h"

/* Not to be copied: the split points into it. */
struct split_case {
    am_split split;              /* in elements */
    am_range ranges[MOST_RANKS]; /* in blocks */
    size_t counts[MOST_RANKS];
    uint32_t weights[MOST_RANKS];
};

void random_split(struct rng *rng, struct split_case *cut, struct shape shape, int dim, int parts);
bool split_is_even(const struct split_case *cut, int parts);
