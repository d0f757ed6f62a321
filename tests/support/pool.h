/* Parallel-fors for tests, as a program would give them in its options. */
#pragma once

#include <pthread.h>

#include "allmesh.h"

enum { POOL_WORKERS = 2 };

/* Its workers flush subnormals and round upward, as an engine's may. The caller runs only the first
 * piece, so that they always get some; but all, if another caller has the pool. */
struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t workers[POOL_WORKERS];
    am_piece_function *piece; /* NULL while it is free */
    void *work;
    int count, next, unfinished;
    bool stopping;
};

void pool_start(struct pool *pool);
void pool_stop(struct pool *pool);
am_parallel_for_function pool_parallel_for; /* its context is a pool */

/* Runs the pieces on the calling thread, in a shuffled order. Its context is a struct rng. */
am_parallel_for_function shuffled_parallel_for;
