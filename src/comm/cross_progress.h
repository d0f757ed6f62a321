/* Cross-progress: a thread that waits on one communicator also advances what it posted on others.
 * Otherwise a posted send to the next stage could never finish while this stage waits in an
 * all-reduce. */
#pragma once

#include "comm/comm.h"

/* Makes the communicator's posted calls this thread's. Neither may hold its lock. */
void am__register_poster(am_comm *comm);
void am__unregister_posters(am_comm *comm);

/* A thread that runs a communicator's callbacks may be the one that should advance it, and also the
 * one whose call they interrupt. So a call that blocks in a callback advances those communicators
 * too. Each has a frame on the thread's stack. */
struct am__callback_frame {
    am_comm *comm;
    const struct am__callback_frame *outer;
    const am_request *request; /* whose callback runs, or NULL */
    bool runs_callbacks;       /* and is not just an interrupted call */
};

void am__enter_callbacks(am_comm *comm, bool runs_callbacks, struct am__callback_frame *frame);
void am__leave_callbacks(const struct am__callback_frame *frame);
const struct am__callback_frame *am__innermost_callbacks(void); /* or NULL */

extern _Atomic bool am__anyone_posted; /* spares other programs a look at thread-local state */
bool am__thread_posts_elsewhere(const am_comm *except);

/* Whether this thread may have unfinished posts on another communicator. */
static inline bool am__needs_cross_progress(const am_comm *except)
{
    return atomic_load_explicit(&am__anyone_posted, memory_order_relaxed) &&
           am__thread_posts_elsewhere(except);
}

/* One step on each of this thread's communicators but one. Returns whether anything changed. */
bool am__cross_progress(am_comm *except, int64_t now, struct am__doorbell_set *doorbells);
