/* Running a job's ranks on this host.
 *
 * The launcher forks a supervisor, which starts the ranks and adopts whatever they leave behind.
 * The launcher only relays signals to it through a pipe, whose end tells the supervisor that the
 * launcher was killed. So whichever of the two dies, the other ends the job.
 *
 * The ranks stay in the launcher's process group, so a terminal treats them as one foreground
 * job: they can read from it, and Ctrl-C and Ctrl-Z reach them directly. */
#pragma once

#include <stdbool.h>

#include "launch/job_address.h"

#define DEFAULT_GRACE 3.0

struct job {
    char **command; /* ends with NULL */
    int ranks;      /* on each node */
    int nodes;
    int node;
    struct job_address address; /* node 0 may leave parts of it open */
    bool bind;
    bool keep_going;
    bool replace_gloo;
    double grace; /* seconds from the first failure until the other ranks are ended */
};

static inline int rank_in_job(const struct job *job, int local_rank)
{
    return job->node * job->ranks + local_rank;
}

/* Returns the first failure's exit status, 128 + its signal, or 0. Leaves signals blocked. */
int launch(struct job *job);
