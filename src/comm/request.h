/* Running a task to its end, for the blocking calls of every layer. request.c also has the posted
 * calls, and their requests. */
#pragma once

#include "comm/comm.h"

/* Copies a caller's description. Even after a failure the copy is safe to read. */
am_status am__read_call(const am_call *given, am_call *call);

/* For a checked handle, and an initialised task with its call filled in. */
am_status am__run(am_comm *comm, struct am__task *task);

/* The same for several at once. Returns the first failure. */
am_status am__run_all(am_comm *comm, struct am__task *tasks, int count);

/* Makes these the communicator's last statistics, and copies them to the caller's, if any. */
void am__record_stats(am_comm *comm, const am_stats *stats, am_stats *result);
