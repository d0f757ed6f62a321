/* One contiguous collective on seeded data, checked against an oracle. Both buffers lie unaligned
 * in one region, which is compared whole: a changed input or guard byte is a failure too. */
#pragma once

#include "support/calls.h"
#include "support/inputs.h"

/* Where the region lies: in `bytes` at `base`, or on the heap if base is NULL. */
struct arena {
    char *base;
    size_t bytes;
};

struct call_spec {
    am_kind kind; /* AM_ALL_REDUCE to AM_BROADCAST */
    am_dtype dtype;
    am_op op;     /* 0 unless the kind reduces */
    size_t count; /* as the contiguous calls take it, but in blocks */
    int root;
    uint64_t seed;
    bool in_place; /* this and the arena may differ between ranks */
    struct arena arena;
};

struct contiguous_case {
    struct call_spec spec;
    am_comm *comm;
    am_call call; /* the same call in its general form */
    char *region;
    char *expected;
    size_t bytes;
};

/* A float sum, or a move of floats, with root 0. */
struct call_spec plain_spec(am_kind kind, size_t count);
/* Any type, operation and root, with a count that takes up to `most_bytes`. */
struct call_spec random_spec(struct rng *rng, am_kind kind, int size, int most_bytes);
am_kind random_kind(struct rng *rng);

void contiguous_prepare(struct contiguous_case *test, am_comm *comm, const struct call_spec *spec);
/* Through the kind's contiguous function, where that can express the call. */
am_status contiguous_run(const struct contiguous_case *test);

/* Each of these frees the case. After a failure the output alone is unspecified. */
void contiguous_verify(struct contiguous_case *test);
void contiguous_verify_failed(struct contiguous_case *test);

/* Prepares, runs and verifies. */
void check_spec(am_comm *comm, const struct call_spec *spec);
/* The same for every kind's plain spec. */
void check_every_kind(am_comm *comm, size_t count, struct arena arena);
