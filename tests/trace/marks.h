/* Short forms for the trace's tests. */
#pragma once

#include "support/calls.h"
#include "support/job.h"

static inline void begin(am_comm *comm, int index)
{
    CHECK_OK(am_layer_begin(comm, "layer", index, 0));
}

static inline void end(am_comm *comm)
{
    CHECK_OK(am_layer_end(comm, 0));
}

static inline am_trace *take(am_comm *comm, size_t layers)
{
    am_trace *trace = NULL;
    CHECK_OK(am_trace_take(comm, &trace));
    CHECK_EQUAL(am_trace_get_summary(trace)->layers, layers);
    return trace;
}
