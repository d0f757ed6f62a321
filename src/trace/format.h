/* The trace file: Chrome's trace-event JSON, as docs/trace.md lays out. It is a beginning, any
 * number of ranks' parts, and an end. */
#pragma once

#include "allmesh/comm.h"
#include "os/file.h"
#include "trace/tracer.h"

/* The same on all ranks. */
struct am__trace_metadata {
    uint64_t job;
    int64_t started; /* in nanoseconds since 1970 */
    int ranks;
};

/* The start and the end, by this rank's clock and by the job's, which starts at 0. They are one
 * until the end has been measured. */
struct am__trace_clock {
    int64_t own[2], job[2];
};

/* What a rank knew when its first communicator failed. */
struct am__trace_failure {
    struct am__text text;    /* empty if none has */
    bool lost[AM_MAX_RANKS]; /* the job's ranks that had exited, or were cut off or overdue */
};

struct am__trace_part {
    struct am__tracer *tracer;
    struct am__trace_clock clock;
    struct am__trace_failure failure;
};

extern const struct am__trace_format {
    void (*write_beginning)(FILE *file, const struct am__trace_metadata *metadata);
    void (*write_part)(FILE *file, const struct am__trace_part *part);
    void (*write_end)(FILE *file);
} *const am__trace_format; /* NULL in a build without Jansson */
