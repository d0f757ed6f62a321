/* How much memory a communicator makes its job hold after small calls. */
#pragma once

#include "allmesh.h"

/* In bytes. */
struct footprint {
    double shared;      /* pages of the job's memfds */
    double private;     /* resident pages of heaps and stacks */
    double page_tables; /* which a cgroup charges too */
};

/* Of this process, before it joins. */
struct footprint footprint_at_start(void);

/* Collective. Makes small calls of every kind, and exchanges messages with both neighbours while a
 * receive from any source is posted. Returns by how much the whole job has grown. `start` is NULL
 * on all but one rank of each process. */
struct footprint footprint_after_small_calls(am_comm *comm, const struct footprint *start);

static inline double footprint_total(struct footprint footprint)
{
    return footprint.shared + footprint.private + footprint.page_tables;
}
