/* Progress: submits a communicator's tasks and advances them. All of these need the right to touch
 * the communicator: see comm.h. */
#pragma once

#include "comm/comm.h"

void am__submit(am_comm *comm, struct am__task *task);

/* One bounded step of every call that can take one. Returns whether anything changed. */
static inline bool am__progress(am_comm *comm)
{
    if (AM__UNLIKELY(comm->p2p.owes_credit))
        am__p2p_retry_credit(&comm->p2p);
    bool moved = !am__list_empty(&comm->engine.queue) && am__engine_step(&comm->engine);
    return (comm->p2p.tasks && am__p2p_step(&comm->p2p)) || moved;
}

/* The same, and then ends the calls if a rank has died or a deadline has passed. */
bool am__progress_and_check(am_comm *comm, int64_t now);
