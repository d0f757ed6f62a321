/* Runs a property, a function that checks one seeded case, under each setting of the library. */
#pragma once

#include "support/guarded_tensor.h"
#include "support/job.h"

/* A case depends on nothing but the job's row, its size and the turn. */
struct generator {
    am_comm *comm;
    int rank, size, turn;
    struct rng all; /* the same on every rank */
    struct rng own;
    struct arena arena;
    int bytes; /* of a tensor that takes several chunks */
};

/* Returns the set of paths that the calls took. */
unsigned sweep(struct rank *self, int turns, void (*property)(struct generator *));
/* Whether peers may read the buffers of a sweep. */
bool sweep_uses_zero_copy(const struct rank *self);

/* A type for the kind, and a shape that is either tiny or up to gen->bytes. */
struct shape generate_shape(struct generator *gen, am_kind kind, int least_dims, am_op *op);
struct guarded_tensor generate_tensor(struct generator *gen, struct shape shape);
/* Runs the call, or posts it and waits. */
am_status run_or_post(struct generator *gen, const am_call *call);

/* A job's `configure`: every rank but 1 gets a parallel-for of real threads. */
void give_ranks_a_pool(struct rank *self);

/* Rows of a cmocka table. In round 0 all buffers lie on the heap; in round 1 in am_alloc memory. */
#define SWEEPS(function)                                                                           \
    ON_THREADS(function, .sizes = {UP_TO_NINE}, .options.chunk_bytes = 64),                        \
        ON_PROCESSES(function, .sizes = {UP_TO_NINE}, .rounds = 2, .options.chunk_bytes = 128),    \
        ON_THREADS(function, .sizes = {2, 3, 7},                                                   \
                   .options = {.chunk_bytes = 200, .always_copy = true, .progress_thread = true}), \
        ON_PROCESSES(function, .sizes = {1, 4}, .rounds = 2, .options.chunk_bytes = 64,            \
                     .configure = give_ranks_a_pool),                                              \
        ON_PROCESSES(function, .sizes = {2, 3}, .rounds = 2)
