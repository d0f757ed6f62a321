/* Making the communicator of a subgroup, for splits and shrinks. */
#pragma once

#include "bootstrap/subgroup.h"
#include "comm/comm.h"

am_status am__create_subgroup(am_comm *parent, const struct am__subgroup *subgroup,
                              const struct am__segment_desc *desc, am_comm **comm);

/* What am_comm_split would give these ranks, in this order, when one thread holds them all. */
am_status am__split_threads(am_comm *const *parents, int size, am_comm **comms);

/* With a bad status, destroys communicators that were just made, and clears their handles. Returns
 * the status. */
am_status am__keep_if_ok(am_comm **comms, int size, am_status status);
