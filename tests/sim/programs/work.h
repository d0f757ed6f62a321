/* Calls whose results are cheap to check at any number of ranks, and the groups that make them. */
#pragma once

#include "sim/job.h"

/* A communicator's membership, which its ranks share. */
struct membership {
    int size;
    int ranks[AM_MAX_RANKS];      /* in the job as it started */
    struct membership *successor; /* that a shrink has made */
};

struct membership *whole_job(void);

/* A call that each round picks anew, so that many need new connections, and then an all-reduce.
 * `vote` becomes true if it is on all ranks. */
am_status work_one_round(am_comm *comm, const struct membership *members, int round, bool *vote);

/* Fails the run if the communicator holds a rank to have failed that no fault has touched. */
void check_blame(am_comm *comm, const struct membership *members);
