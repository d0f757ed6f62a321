/* A communicator with a stopwatch, and the sum of fixed partials over its ranks. */
#pragma once

#include "support.h"

enum { ATTENTION_PARTIALS = 4, MLP_PARTIALS = 8, MOST_PARTIALS = MLP_PARTIALS };

struct team {
    am_comm *comm;
    double seconds; /* inside calls, waiting for other ranks included */
};

/* Runs and times one of the library's calls on the team's communicator. */
#define COMMUNICATE(team, call)                        \
    do {                                               \
        double call_start = seconds_now();             \
        check(call, (team)->comm);                     \
        (team)->seconds += seconds_now() - call_start; \
    } while (0)

/* Which of `total` partials this rank computes: consecutive ones, and perhaps none. */
am_range own_partials(const struct team *team, int total);

/* Sums everyone's partials; this rank's lie one after another. The order of the sum depends on
 * `total` alone, so the bits are the same for any number of ranks. */
void sum_partials(struct team *team, const float *partials, int total, size_t count, float *sum);
