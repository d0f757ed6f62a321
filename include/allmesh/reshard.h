/* Changing how a tensor is spread over a communicator's ranks. */
#ifndef ALLMESH_RESHARD_H
#define ALLMESH_RESHARD_H

#include "split.h"

typedef enum am_placement_kind {
    AM_REPLICATED = 1, /* every rank holds the whole */
    AM_SHARDED,        /* each rank holds its share along dim */
    AM_PARTIAL         /* the tensor is the sum of what the ranks hold */
} am_placement_kind;

typedef struct am_placement {
    am_placement_kind kind;
    int dim;
    am_split split;
    /* The whole tensor's length along dim. Needed only to go between two splits of one dimension,
     * and only if neither split has counts. One of the two placements must then give it. */
    size_t length;
} am_placement;

/* `in` is this rank's part of a tensor placed as `from`; `out` receives its part as `to`. Runs the
 * one cheapest collective, or none if every rank has what it needs. It works in place on one view
 * for both, or on a whole tensor and this rank's share of it. */
AM_API am_status am_reshard(am_comm *comm, const am_tensor *in, am_placement from,
                            const am_tensor *out, am_placement to);

#endif
