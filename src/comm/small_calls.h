/* The fast path for the general call: am_run or am_post of a collective on small, dense host
 * tensors. */
#pragma once

#include "comm/team_fast_path.h"

/* For a checked handle, and any call at all. */
enum am__fast_outcome am__run_small(am_comm *comm, const am_call *call);

/* The same for am_post, which polls only briefly. Unless it has not begun, it gives a request. If
 * only the header is posted, that is as am__begin_post leaves it, and the lock is held. */
enum am__fast_outcome am__post_small_call(am_comm *comm, const am_call *call, am_request **request);
