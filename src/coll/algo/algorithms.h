/* The collective algorithms, each in the file of its name; coll/selection.c chooses among them.
 * Each file opens with the algorithm's cost, for N ranks and a whole vector of S bytes. */
#pragma once

#include "coll/collective.h"

extern const struct am__algorithm am__local, am__one_shot, am__two_shot, am__direct,
    am__direct_reduce_scatter, am__tree, am__hierarchical, am__hierarchical_all_to_all,
    am__rabenseifner, am__relay_broadcast, am__ring_all_gather, am__device_offload,
    am__one_shot_subtrees, am__one_shot_scan, am__binomial, am__doubling_scan;

/* Whether a backend can send and receive all of this rank's parts where they lie. */
bool am__has_contiguous_parts(const struct am__coll_args *args);
