/* The loop of a job that outlives faults: work until a call fails, shrink until that succeeds, and
 * go on, until a group has worked after the last fault. The programs that use it plan the faults.
 */
#pragma once

#include "sim/programs/work.h"

extern struct recovery {
    void (*plan)(void);              /* runs once all ranks have joined */
    void (*before_shrink)(int rank); /* optional, as is the next; both for a rank's first */
    void (*after_shrink)(int rank);
    /* Checks the first error of a rank, in a round of work that it entered at that time. */
    void (*check_error)(int rank, am_comm *world, am_status status, int64_t entered);
    int64_t patience; /* of each shrink */
    int64_t calm;     /* when the last fault has ended, or begun for good */
    int64_t pause_between_rounds;
    const struct cut *lasting_cut; /* or NULL */
} recovery;

void run_recovering_rank(int rank, am_comm *world);

/* Once the faults have stopped, a majority must have gone on. */
void check_recovery(void);
