/* The measuring loop, the same for allmesh and for the libraries that it is compared with. */
#pragma once

#include "measure/backend.h"
#include "measure/options.h"
#include "measure/report.h"
#include "measure/workload.h"

/* One of several ways to run a workload, and its figures. */
struct trial {
    const struct backend *backend;
    struct result result;
};

/* Every rank calls this. Rank 0 prints the results. */
void measure(const struct bench_options *options, const struct backend *backend);

/* The parts of that, which every rank calls too. */
void wake_cpus(const struct bench_options *options, const struct backend *backend);
/* The trials take turns batch by batch, so that a drift in the machine's speed affects all alike.
 * Their backends must have the same ranks, and allocate alike. */
void measure_trials(const struct bench_options *options, struct workload *work,
                    struct trial *trials, int count);
double largest_of_ranks(const struct backend *backend, double own);
