/* A sweep's results, as a table that grows row by row, or as one JSON object at the end. */
#pragma once

#include "measure/measure.h"

struct table {
    const struct bench_options *options;
    json_t *whole;
    int ranks;
    int cases;  /* pairs of a collective and a size */
    int losses; /* the cases in which the automatic choice loses */
};

/* Sizes above `most_bytes` are reported as left out. */
void table_begin(struct table *table, const struct bench_options *options, const am_comm *comm,
                 size_t most_bytes);
/* The first trial is the automatic choice. Each of the others ran the algorithm that was forced. */
void table_add(struct table *table, const struct collective *collective, const struct trial *trials,
               int count);
void table_end(struct table *table);
