/* What am_last_stats and am_error tell. With a progress thread many threads may call at once, so
 * each then has a record of its own, and sees the communicator's only until it has made a call. */
#pragma once

#include "comm/comm.h"

/* All but the last need the right to touch the communicator. The error is this thread's error. */
void am__set_last_error(am_comm *comm);
am_stats *am__stats_in_record(am_comm *comm);

/* Where this thread's statistics are kept besides the communicator's, or NULL. */
static inline am_stats *am__thread_stats(am_comm *comm)
{
    return comm->settings.progress_thread ? am__stats_in_record(comm) : NULL;
}

static inline void am__set_last_stats(am_comm *comm, const am_stats *stats)
{
    am_stats *own = am__thread_stats(comm);
    comm->last = *stats;
    if (own)
        *own = *stats;
}

void am__free_thread_records(am_comm *comm);
