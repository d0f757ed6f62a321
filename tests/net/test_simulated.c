/* The algorithms between hosts, counted and shaken on a simulated network. */
#include <stdio.h>
#include <stdlib.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/simulated_network.h"

enum {
    SHORT = 16,
    LONG = 32 << 10
}; /* elements of 4 bytes: one goes inline, the other by halving */

struct cost {
    int steps, sockets;
    double vectors_from_rank, vectors_from_host;
};

static int ceil_log2(int value)
{
    return value > 1 ? 32 - __builtin_clz((unsigned)value - 1) : 0;
}

static void tally_usage(struct cost *cost, const struct simulation *simulation,
                        struct scenario scenario, size_t bytes)
{
    double from_host = 0;
    for (int rank = 0; rank < scenario.size; rank++) {
        struct usage_of_network usage = simulated_usage(simulation, rank);
        double vectors = (double)usage.bytes_sent / (double)bytes;
        from_host = vectors + (rank % scenario.ranks_per_host ? from_host : 0);
        cost->sockets = usage.sockets > cost->sockets ? usage.sockets : cost->sockets;
        if (vectors > cost->vectors_from_rank)
            cost->vectors_from_rank = vectors;
        if (from_host > cost->vectors_from_host)
            cost->vectors_from_host = from_host;
    }
}

/* Element i of rank r is r + i, whose sum is known without the oracle, which would take N^2. */
static struct cost cost_of_all_reduce(int size, int ranks_per_host, size_t count)
{
    struct scenario scenario = {.size = size, .ranks_per_host = ranks_per_host};
    struct simulation *simulation = simulation_open(scenario);
    uint32_t *values = allocate((size_t)size * count * sizeof *values), ranks = (uint32_t)size;
    am_request *requests[AM_MAX_RANKS];
    for (int rank = 0; rank < size; rank++) {
        am_tensor own = am_vector(values + rank * count, count, AM_U32);
        for (size_t i = 0; i < count; i++)
            values[rank * count + i] = rank + i;
        requests[rank] =
            post(simulated_comm(simulation, rank), CALL(AM_ALL_REDUCE, AM_SUM, own, own));
    }
    struct cost cost = {.steps = simulation_settle(simulation)};
    for (int rank = 0; rank < size; rank++)
        CHECK_OK(am_wait(requests[rank]));
    for (size_t i = 0; i < size * count; i++)
        CHECK(values[i] == ranks * (ranks - 1) / 2 + ranks * (i % count));
    tally_usage(&cost, simulation, scenario, count * sizeof *values);
    print_message("%4d ranks, %d a host, %6zu bytes: %2d steps, %2d sockets; vectors sent: "
                  "%.2f by a rank, %.2f by a host\n",
                  size, ranks_per_host, count * sizeof *values, cost.steps, cost.sockets,
                  cost.vectors_from_rank, cost.vectors_from_host);
    simulation_close(simulation);
    free(values);
    return cost;
}

static void steps_and_sockets_are_logarithmic(void **state)
{
    (void)state;
    static const int sizes[] = {2, 3, 4, 7, 16, 33, 64, 100, 513, 1024};
    for (int i = 0; i < COUNT(sizes) && (sizes[i] <= 100 || !SLOW_BUILD); i++) {
        int size = sizes[i], levels = ceil_log2(size);
        bool even = size == 1 << levels;
        struct cost small = cost_of_all_reduce(size, 1, SHORT);
        struct cost large = cost_of_all_reduce(size, 1, LONG);
        CHECK(even ? small.steps == levels : small.steps <= 2 * levels);
        CHECK(even ? small.sockets == levels : small.sockets <= 2 * levels);
        CHECK(large.steps <= (even ? 3 : 5) * levels);
        CHECK(even ? large.sockets == levels : large.sockets <= 4 * levels);
        CHECK_BELOW(large.vectors_from_rank, even ? 2.05 : 4.05);
    }
}

/* As many vectors leave a host of 8 ranks as leave a host of one. */
static void a_host_sends_one_partial(void **state)
{
    (void)state;
    enum { HOSTS = 8, INLINE = 4096 };
    struct cost small = cost_of_all_reduce(8 * HOSTS, 8, INLINE);
    CHECK_EQUAL(small.steps, ceil_log2(HOSTS));
    CHECK_BELOW(small.vectors_from_host, 1.01 * ceil_log2(HOSTS));
    CHECK_BELOW(cost_of_all_reduce(8 * HOSTS, 8, LONG).vectors_from_host,
                1.01 * 2 * (HOSTS - 1) / HOSTS);
}

static void check_calls(struct simulation *simulation, struct rng *rng, int size)
{
    enum { AT_ONCE = 3 };
    struct contiguous_case(*cases)[AT_ONCE] = allocate((size_t)size * sizeof *cases);
    am_request *requests[MOST_RANKS][AT_ONCE];
    for (int call = 0; call < AT_ONCE; call++) {
        struct call_spec spec = random_spec(rng, random_kind(rng), size, 700);
        for (int rank = 0; rank < size; rank++) {
            struct contiguous_case *test = &cases[rank][call];
            spec.in_place = one_in(rng, 2);
            contiguous_prepare(test, simulated_comm(simulation, rank), &spec);
            requests[rank][call] = post(test->comm, &test->call);
        }
    }
    simulation_settle(simulation);
    for (int rank = 0; rank < size; rank++) {
        for (int call = 0; call < AT_ONCE; call++) {
            CHECK_OK(am_wait(requests[rank][call]));
            contiguous_verify(&cases[rank][call]);
        }
    }
    free(cases);
}

static void delays_and_short_transfers_change_no_bit(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= (SLOW_BUILD ? 15 : 100); seed++) {
        struct rng rng = {seed};
        struct scenario scenario = {.size = 2 + random_below(&rng, one_in(&rng, 5) ? 36 : 10)};
        scenario.ranks_per_host = 1 + random_below(&rng, scenario.size < 6 ? scenario.size - 1 : 5);
        scenario.chunk_bytes = 64 << random_below(&rng, 4);
        scenario.seed = seed;
        struct simulation *simulation = simulation_open(scenario);
        for (int turn = 0; turn < 2; turn++)
            check_calls(simulation, &rng, scenario.size);
        simulation_close(simulation);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_and_sockets_are_logarithmic),
        cmocka_unit_test(a_host_sends_one_partial),
        cmocka_unit_test(delays_and_short_transfers_change_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
