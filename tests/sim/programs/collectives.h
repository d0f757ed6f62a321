/* The collectives that go through teams, on vectors that travel inline or in tiles. Their results
 * are cheap to check at any number of ranks. */
#pragma once

#include "sim/programs/work.h"

struct collective {
    am_kind kind;
    size_t count; /* of the whole vector, or of a part where there are parts */
    int root, round;
    bool in_shared_memory; /* from am_alloc, for zero copy */
};

/* The same on all ranks. */
struct collective pick_collective(const struct membership *members, int round);
am_status run_collective(am_comm *comm, const struct membership *members,
                         const struct collective *collective);
