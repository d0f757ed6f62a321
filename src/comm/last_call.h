/* What am_last_stats and am_error tell. With a progress thread many threads may call at once, so
 * each then has a record of its own, and sees the communicator's only until it has made a call. */
#pragma once

#include "comm/comm.h"

/* These two need the right to touch the communicator. The error is this thread's error. */
void am__set_last_stats(am_comm *comm, const am_stats *stats);
void am__set_last_error(am_comm *comm);

/* Needs the same right. Where this thread's statistics are kept besides the communicator's, or
 * NULL. */
am_stats *am__thread_stats(am_comm *comm);

void am__free_thread_records(am_comm *comm);
