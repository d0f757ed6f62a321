/* `allmesh bench --sweep`: each collective and size, under each algorithm that can run it. */
#pragma once

#include "measure/backend.h"
#include "measure/options.h"

/* A value of ALLMESH_ALGORITHM, and a communicator that was made under it. */
struct choice {
    const char *name;
    struct backend backend;
};

/* Every rank calls this, and rank 0 prints the table. The first choice is the automatic one, and
 * `comm` is its communicator. */
void sweep(const struct bench_options *options, am_comm *comm, const struct choice *choices,
           int count);
