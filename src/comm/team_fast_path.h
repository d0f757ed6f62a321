/* The fast path of a communicator with teams, on one host or several: a small all-reduce, broadcast
 * or barrier runs the header exchange itself, with no task. In the other calls a rank handles a
 * part for every rank, beside which a task costs little. */
#pragma once

#include "coll/small_call.h"
#include "comm/comm.h"

enum am__fast_outcome {
    AM__NOT_BEGUN,
    /* A peer is late or disagrees, so a task must go on with the header. A contended communicator
     * is still locked, so that no other thread's collective comes between. */
    AM__HEADER_POSTED,
    AM__SUCCEEDED
};

/* As am__fast_path in fast_path.h. */
enum am__fast_outcome am__team_fast_path(am_comm *comm, struct am__small_call call,
                                         am_stats *result);
