/* Runs one seed, in a process of its own: so every run starts from the same state, and nothing
 * needs cleaning up after a kill. */
#pragma once

#include "sim/job.h"
#include "sim/programs/programs.h"

/* The seed picks what is left zero. Giving what it would have picked changes nothing. */
struct run {
    uint64_t seed;
    int size;
    const struct program *program;
    bool is_verbose; /* prints the run's faults, and each rank's traffic */
};

extern const struct program *const programs[]; /* ends with NULL */

/* False after a failure, which it has described on standard error. */
bool run_seed(struct run run, struct report *report);
