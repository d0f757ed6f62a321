/* A communicator of the trace file's own, on which each rank calls on rank 0 twice: at the start
 * to compare clocks, and at the end to do so again and hand in its part. */
#pragma once

#include "comm/comm.h"
#include "trace/file.h"

/* Collective. `origin` is the job's time 0, by rank 0's clock. */
am_status am__hire_courier(am_comm *comm, int64_t origin, am_comm **courier,
                           struct am__trace_clock *clock);

/* Sets one of the clock's two moments. */
am_status am__call_on_rank_0(am_comm *courier, struct am__trace_clock *clock, int moment);
am_status am__send_part(am_comm *courier, const char *text, size_t bytes);

/* On rank 0, until all have called or none does for a while. With a file, takes their parts too. */
am_status am__serve_callers(am_comm *courier, int64_t origin, FILE *file);
