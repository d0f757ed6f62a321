/* The fast path for the general call: am_run or am_post of a collective on small, dense host
 * tensors. */
#pragma once

#include "comm/team_fast_path.h"

/* For a checked handle, and any call at all. */
enum am__fast_outcome am__run_small(am_comm *comm, const am_call *call);

/* With the lock. With true it has posted the header, and the call's task must be submitted next. */
bool am__post_small_call(am_comm *comm, const am_call *call);

/* With the lock, once that task is submitted. Polls for less time than it takes to wake a thread.
 */
void am__poll_small_call(am_comm *comm);
