#include <string.h>

#include "support/check.h"
#include "support/rng.h"
#include "util/copy.h"

static void every_alignment_and_length_equals_memcpy(void **state)
{
    (void)state;
    enum { LINE = 64, ROOM = 6 * LINE };
    _Alignas(LINE) char from[ROOM], to[ROOM], expected[ROOM];
    fill_with_noise(from, ROOM, 1);
    for (size_t start = 0; start <= LINE; start++) {
        for (size_t bytes = 0; start + bytes < ROOM - LINE; bytes++) {
            fill_with_noise(to, ROOM, 2);
            memcpy(expected, to, ROOM);
            memcpy(expected + start, from + bytes % 17, bytes);
            am__copy_non_temporal(to + start, from + bytes % 17, bytes);
            CHECK_BYTES(to, expected, ROOM);
        }
    }
}

static void runs_leave_their_gaps_alone(void **state)
{
    (void)state;
    enum { MOST_RUNS = 20, LONGEST = 300, ROOM = 4 * MOST_RUNS * LONGEST };
    static char from[ROOM], to[ROOM], expected[ROOM];
    fill_with_noise(from, ROOM, 1);
    for (int seed = 0; seed < 300; seed++) {
        struct rng rng = {seed};
        describe("seed %d", seed);
        ptrdiff_t run = 1 + random_below(&rng, LONGEST), count = random_below(&rng, MOST_RUNS);
        ptrdiff_t stride = (run + random_below(&rng, LONGEST)) * (one_in(&rng, 2) ? 1 : -1);
        ptrdiff_t start = ROOM / 2 + random_below(&rng, 64);
        fill_with_noise(to, ROOM, 2);
        memcpy(expected, to, ROOM);
        for (ptrdiff_t i = 0; i < count; i++)
            memcpy(expected + start + i * stride, from + i * run, run);
        am__copy_runs_non_temporal(to + start, stride, from, run, run, count);
        CHECK_BYTES(to, expected, ROOM);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_alignment_and_length_equals_memcpy),
                                       cmocka_unit_test(runs_leave_their_gaps_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
