/* One seeded general call, with its buffers and what they must hold afterwards. Each rank picks its
 * own strides, and whether to work in place. */
#pragma once

#include "support/split_case.h"
#include "support/sweep.h"

enum { MOST_LEAVES = 200 };

/* Not to be copied: the call points into it. */
struct general_case {
    am_call call;
    struct guarded_tensor first, second; /* in place, both views are parts of the first */
    struct split_case cut, concat;

    /* Ragged calls only. */
    size_t lengths[MOST_RANKS], told[MOST_RANKS];
    bool checks_lengths;
    bool falls_short; /* the call must give AM_ERR_CAPACITY, and name short_rank */
    int short_rank;

    /* Those of extended_case.c only. */
    am_parts parts;
    const void *part_data[MOST_LEAVES];
    double part_factors[MOST_LEAVES];
    am_operation operation;
    size_t width;
};

/* Each of these fills in a case. */
void generate_reduce(struct generator *gen, struct general_case *test); /* or all-reduce */
void generate_gather(struct generator *gen, struct general_case *test); /* or all-gather */
void generate_scatter(struct generator *gen, struct general_case *test);
void generate_reduce_scatter(struct generator *gen, struct general_case *test);
void generate_all_to_all_across(struct generator *gen, struct general_case *test);
void generate_all_to_all_along(struct generator *gen, struct general_case *test);
void generate_broadcast(struct generator *gen, struct general_case *test);
void generate_ragged_gather(struct generator *gen, struct general_case *test); /* or all-gather */
void generate_exchange(struct generator *gen, struct general_case *test);
void generate_over_parts(struct generator *gen, struct general_case *test);
void generate_combined_or_converted(struct generator *gen, struct general_case *test);
void generate_scan(struct generator *gen, struct general_case *test); /* or exclusive */

/* To fill one in by hand. These free the array. */
void general_case_input(struct generator *gen, struct general_case *test, struct array input);
void general_case_output(struct generator *gen, struct general_case *test, struct array result);

/* Each of these frees the buffers. After a failure the output alone is unspecified. */
void general_case_verify(struct general_case *test);
void general_case_verify_failed(struct general_case *test);
