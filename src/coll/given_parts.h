/* The calls with counts and displacements, such as am_all_gatherv. Each runs as a general call on
 * vectors that hold all parts packed. Once those are checked, this moves the parts to where they
 * really lie. */
#pragma once

#include "coll/args.h"

/* By rank, in elements. NULL displacements are packed. */
struct am__given_parts {
    const size_t *send_displacements, *recv_displacements;
    const size_t *recv_counts; /* of an exchange: what this rank expects; otherwise NULL */
};

/* Sets the starts of the ranges, the extents of the layouts, `in_place` and `has_gaps`. Refuses
 * parts that lie beyond an address space, and overlaps. */
am_status am__place_given_parts(struct am__coll_args *args);
