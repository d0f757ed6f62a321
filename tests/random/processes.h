/* The driver that runs a job on real processes: it places them, signals them, and sees that they
 * end in time and leak nothing. */
#pragma once

#include "random/config.h"

struct job_counts {
    int faults[FAULT_KINDS]; /* that took place */
    int shrinks;
    int results;
};

/* False after a failure, which it has described on standard error. A config with hosts needs
 * hosts_open(MOST_HOSTS). */
bool run_on_processes(const struct job_config *config, struct job_counts *counts);
