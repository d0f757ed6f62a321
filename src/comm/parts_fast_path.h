/* The fast path (fast_path.h) of a small all-reduce over parts, on a flat communicator whose ranks
 * hold their runs in rank order. It posts the header that the engine would, and leaves the call to
 * the engine in any other case. am_all_reduce_parts is defined with it, to have it inlined. */
#pragma once

#include "comm/team_fast_path.h"

/* `call` is unchecked, has the signature of an ordinary all-reduce, and no input. */
enum am__fast_outcome am__parts_fast_path(am_comm *comm, const struct am__small_call *call,
                                          const am_parts *parts, am_stats *result);
