/* The driver that runs a job on real processes: it places them, signals them, and sees that they
 * end in time and leak nothing. */
#ifndef TESTS_RANDOM_PROCESSES_H
#define TESTS_RANDOM_PROCESSES_H

#include "random/plan.h"

struct tally {
    int faults[FAULT_KINDS]; /* that took place */
    int shrinks;
    int results;
};

/* False after a failure, which it has described on standard error. A plan with hosts needs
 * hosts_open(MOST_HOSTS). */
bool run_on_processes(const struct plan *plan, struct tally *tally);

#endif
