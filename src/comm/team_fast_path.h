/* The fast path of a communicator with teams, on one host or several: a small contiguous
 * all-reduce, broadcast or barrier runs the header exchange itself, with no task or lock. In the
 * other calls a rank handles a part for every rank, beside which a task costs little. Like
 * fast_path.h, it leaves the call to the engine if a peer is late or disagrees. */
#pragma once

#include "comm/comm.h"

/* The arguments of a contiguous call. Counts are in elements; `where` is the root or the peer. */
struct am__operands {
    am_kind kind;
    am_op op;
    const void *in;
    void *out;
    size_t count;
    am_dtype dtype;
    int where, tag;
};

/* Returns whether the call has succeeded. If not, it may have posted the header. */
bool am__team_fast_path(am_comm *comm, const struct am__operands *call, bool *header_posted);
