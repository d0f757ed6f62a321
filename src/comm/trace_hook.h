/* The communicator's one connection to src/trace: sets tracing up, and tells the tracer of each
 * call. The public am_trace_* and am_layer_* functions are in trace.c. */
#pragma once

#include "bootstrap/subgroup.h"
#include "comm/comm.h"
#include "os/clock.h"

/* Without a parent, the communicator gets a tracer of its own. `ranks` are its ranks there. */
am_status am__attach_tracer(am_comm *comm, const am_comm *parent, const int *ranks);
void am__detach_tracer(am_comm *comm);

/* These start the trace file if ALLMESH_TRACE is set. The first is collective. */
am_status am__trace_process(am_comm *comm);
am_status am__trace_threads(am_comm **comms, int size);

/* Collective. For a communicator that has joined by itself, in place of the first of those. */
am_status am__trace_within(am_comm *comm, const am_comm *parent, const int *ranks);

/* With a trace file: saves this rank's part at once, with this thread's error. */
void am__trace_failure(const am_comm *comm);

/* The time, or 0 while tracing is off. */
static inline int64_t am__trace_now(const am_comm *comm)
{
    return AM__UNLIKELY(am__is_tracing(comm->tracer)) ? am__now() : 0;
}

/* For a task that enters with tracing on: before it is submitted; once it is posted; and when it
 * is handed over, after blocking from the given time. */
void am__trace_task(am_comm *comm, struct am__task *task);
void am__trace_post(am_comm *comm, struct am__task *task);
void am__trace_end(am_comm *comm, struct am__task *task, int64_t blocked);

/* Of two finished tasks that were waited for together, the one to which the waiting is counted. */
const struct am__task *am__matched_later(const struct am__task *one, const struct am__task *other);

/* For the fast path, once it has set the last statistics. `rows` are those of a piece. */
void am__trace_fast_path(am_comm *comm, const char *label, am_kind kind, int root, size_t rows);
