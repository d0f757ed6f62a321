/* Binds each rank to its own share of the CPUs that this process may use. The shares are those that
 * the library gives a group's worker threads. */
#pragma once

#include <sched.h>

struct cpu_shares {
    cpu_set_t *sets; /* by rank; for the caller to free */
    int count;       /* 0 if the ranks outnumber the CPUs: they then stay unbound */
};

struct cpu_shares divide_cpus(int ranks);

/* A refusal is only a warning: the rank still works. */
void bind_thread(const struct cpu_shares *shares, int rank);
