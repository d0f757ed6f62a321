/* The trace file: Chrome's trace-event JSON, as docs/trace.md lays out. It is a beginning, any
 * number of ranks' parts, and an end. */
#pragma once

#include <stdio.h>

#include "allmesh/comm.h"
#include "trace/tracer.h"

enum { AM__TRACE_VERSION = 1 };

/* The same on all ranks. */
struct am__trace_title {
    uint64_t job;
    int64_t started; /* in nanoseconds since 1970 */
};

/* Two moments by this rank's clock, and by the job's, which starts at 0. They may be one. */
struct am__trace_clock {
    int64_t own[2], job[2];
};

/* What a rank knew when its first communicator failed. */
struct am__trace_failure {
    struct am__text text;    /* empty if none has */
    bool lost[AM_MAX_RANKS]; /* the job's ranks that had exited, or were cut off or overdue */
};

/* AM_ERR_UNSUPPORTED in a build without Jansson. */
am_status am__can_write_traces(void);

void am__begin_trace_file(FILE *file, const struct am__trace_title *title, int ranks);
void am__write_trace_part(FILE *file, struct am__tracer *tracer,
                          const struct am__trace_clock *clock,
                          const struct am__trace_failure *failure);
void am__end_trace_file(FILE *file);
