/* Trace collection between processes. Each rank contacts rank 0 twice: at the start of the job to
 * compare clocks, and at its end to compare them again and send its part of the trace file. */
#pragma once

#include "allmesh/collectives.h"
#include "trace/format.h"

/* A communicator that only the collection uses, with its functions, which lie in a higher layer. */
struct am__collector {
    am_comm *comm; /* NULL if all ranks are in one process */
    __typeof__(am_send) *send;
    __typeof__(am_recv) *recv;
    __typeof__(am_comm_destroy) *destroy;
};

/* On any rank but 0. Sending a part first sets the end of its clock. */
am_status am__sync_clock(const struct am__collector *collector, struct am__trace_part *part,
                         bool is_end);
bool am__send_part(const struct am__collector *collector, struct am__trace_part *part);

/* Rank 0's side of both, until all have come or a deadline passes. Parts are added to `file`. */
am_status am__serve_ranks(const struct am__collector *collector, const struct am__trace_part *own,
                          FILE *file);
