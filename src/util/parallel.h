/* Spreads work on a range of bytes over the program's own threads, through its parallel-for. */
#pragma once

#include "allmesh/comm.h"
#include "util/compiler.h"

struct am__parallel {
    am_parallel_for_function *function; /* NULL: all work stays on the calling thread */
    void *context;
    int threads;
    size_t least_piece; /* bytes, in whole lines: less is not worth a fork and a join */
};

static inline bool am__is_worth_spreading(const struct am__parallel *parallel, size_t bytes)
{
    return AM__UNLIKELY(parallel->function) && bytes >= 2 * parallel->least_piece;
}

/* A reduction reads all of its inputs for each byte, so shorter pieces of it are worth a thread. */
static inline struct am__parallel am__for_reducing(const struct am__parallel *parallel, int inputs)
{
    struct am__parallel finer = *parallel;
    if (AM__UNLIKELY(finer.function) && inputs >= 4)
        finer.least_piece =
            am__round_up(finer.least_piece, AM__LINE * (size_t)(inputs / 2)) / (size_t)(inputs / 2);
    return finer;
}

typedef void am__range_function(const void *job, size_t offset, size_t bytes);

/* Cuts bytes that are worth spreading into at most a piece for each thread, at multiples of a
 * line, and returns once `function` has run on them all. Offsets count from 0. */
void am__spread(const struct am__parallel *parallel, size_t bytes, am__range_function *function,
                const void *job);
