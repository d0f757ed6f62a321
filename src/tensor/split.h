/* An am_split divides a length into shares: evenly, by counts or by weights. */
#pragma once

#include "allmesh/split.h"

am_status am__check_split(const am_split *split, size_t length, int parts);

/* Yields the shares of a checked split in order, each in constant time. */
struct am__split_iterator {
    const am_split *split;
    size_t granule, granules;
    size_t each, longer; /* balanced: granules in a share, and shares that hold one more */
    uint64_t weight, all_weights;
    size_t start;
    int index;
};

void am__split_iterator_init(struct am__split_iterator *shares, const am_split *split,
                             size_t length, int parts);
am_range am__split_next(struct am__split_iterator *shares);
