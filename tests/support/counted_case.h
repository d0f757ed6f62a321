/* One seeded call with counts and displacements, such as am_all_to_allv. Each rank lays out its
 * pieces as it likes, in one region that is compared whole: a changed gap is a failure too. */
#pragma once

#include "support/sweep.h"

/* One buffer's pieces, in elements. */
struct counted_side {
    char *data;
    size_t counts[MOST_RANKS], displacements[MOST_RANKS];
    bool is_packed; /* the call gets NULL for the displacements */
};

struct counted_case {
    am_comm *comm;
    am_kind kind; /* AM_ALL_GATHER, AM_GATHER, AM_SCATTER or AM_EXCHANGE */
    am_dtype dtype;
    int root;
    bool is_general; /* this rank makes the call through am_run */
    struct counted_side in, out;
    char *region, *expected;
    size_t bytes;
    bool on_heap;
};

void counted_prepare(struct generator *gen, struct counted_case *test);
am_status counted_run(const struct counted_case *test);

/* Each of these frees the case. After a failure the received pieces alone are unspecified. */
void counted_verify(struct counted_case *test);
void counted_verify_failed(struct counted_case *test);
