/* Results as a table that grows row by row, or as one JSON object at the end. */
#pragma once

#include <jansson.h>

#include "measure/backend.h"
#include "measure/options.h"

struct result {
    size_t bytes;
    double seconds; /* for one call */
    const char *algorithm;
    long calls; /* in each batch */
    int batches;
};

struct report {
    const struct bench_options *options;
    const struct backend *backend;
    json_t *rows;
};

void report_begin(struct report *report);
void report_add(struct report *report, const struct result *result);
void report_end(struct report *report);
