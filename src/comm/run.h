/* Running a task to its end, for the blocking calls of every layer, and handing over its result. */
#pragma once

#include "comm/comm.h"

/* Copies a caller's description. Even after a failure the copy is safe to read. */
am_status am__read_call(const am_call *given, am_call *call);

/* For a checked handle, and an initialised task with its call filled in. If the fast path
 * has posted its header, this takes over the lock of a contended communicator. */
am_status am__run(am_comm *comm, struct am__task *task);

/* The same for several at once. Returns the first failure. */
am_status am__run_all(am_comm *comm, struct am__task *tasks, int count);

/* Makes these the communicator's last statistics, and copies them to the caller's, if any. */
void am__record_stats(am_comm *comm, const am_stats *stats, am_stats *result);

/* Writes what a task that has succeeded owes its caller: statistics and an envelope. */
void am__write_results(const struct am__task *task);

/* What is left to do, without the lock, for a task that has finished. `blocked` is when the caller
 * began to wait for it, if tracing was on then. A failure is also this thread's error. */
am_status am__conclude(am_comm *comm, struct am__task *task, int64_t blocked);

static inline bool am__has_finished(const void *task)
{
    return ((const struct am__task *)task)->finished;
}
