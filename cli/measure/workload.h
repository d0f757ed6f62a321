/* One rank's buffers for one size, and the three things that a program does with them. */
#pragma once

#include "measure/backend.h"
#include "measure/options.h"
#include "measure/pattern.h"

struct workload {
    const struct collective *collective;
    const struct backend *backend;
    struct call call;
    size_t bytes;   /* the whole vector: the size asked for, rounded up to equal pieces */
    size_t vectors; /* in each buffer: one, or one for each posted message */
    size_t in_bytes;
    void *buffers[2];
    size_t phase;
    struct pattern own;

    /* The output is `parts` of `part_bytes`, each taken from one pattern at `offset`. They take
     * turns in runs of `run_bytes`. */
    struct pattern *expected;
    int parts;
    size_t part_bytes, run_bytes;
    size_t offset;
};

void workload_open(struct workload *work, const struct bench_options *options,
                   const struct backend *backend, size_t bytes);
void workload_close(struct workload *work);

void workload_produce(struct workload *work); /* rewrites the input with new data */
void workload_call(const struct workload *work);
void workload_consume(const struct workload *work); /* reads the output; dies if it is wrong */
