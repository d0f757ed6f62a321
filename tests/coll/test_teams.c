/* Collectives on one host whose domains are described, so that even a few ranks form teams. */
#include <stdlib.h>

#include "support/contiguous_case.h"
#include "support/general_case.h"

enum { LONG = 3000, TURNS = SLOW_BUILD ? 9 : 36 };

static const char *expected_algorithm(am_kind kind, bool is_long)
{
    if (kind_reduces(kind))
        return is_long ? "hierarchical" : "tree";
    return is_long ? "direct" : "one-shot";
}

static void each_kind_takes_its_algorithm(struct rank *self)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        for (int is_long = 0; is_long < 2; is_long++) {
            struct call_spec spec = plain_spec(kind, is_long ? LONG : 1);
            spec.root = self->size - 1;
            check_spec(self->comm, &spec);
            am_stats stats = last_stats(self->comm);
            CHECK_TEXT(stats.algorithm, expected_algorithm(kind, is_long));
            CHECK_EQUAL(stats.zero_copy, is_long && self->is_thread);
        }
    }
}

static void any_call(struct generator *gen)
{
    static void (*const generators[])(struct generator *, struct general_case *) = {
        generate_reduce,         generate_reduce_scatter,    generate_gather,
        generate_reduce,         generate_all_to_all_across, generate_exchange,
        generate_reduce_scatter, generate_ragged_gather,     generate_broadcast};
    struct general_case test;
    generators[gen->turn % COUNT(generators)](gen, &test);
    CHECK_STATUS(run_or_post(gen, &test.call), test.falls_short ? AM_ERR_CAPACITY : AM_OK);
    general_case_verify(&test);
}

static void general_calls_equal_the_oracle(struct rank *self)
{
    sweep(self, TURNS, any_call);
}

/* Ranks reach the fast path or the engine as they please. */
static void contiguous_and_general_calls_mix(struct rank *self)
{
    struct rng rng = {self->size};
    for (int turn = 0; turn < TURNS; turn++) {
        struct call_spec spec =
            random_spec(&rng, turn % 2 ? AM_ALL_REDUCE : AM_BROADCAST, self->size, 200);
        struct contiguous_case test;
        contiguous_prepare(&test, self->comm, &spec);
        CHECK_OK((turn + self->index) % 3 ? contiguous_run(&test) : am_run(self->comm, &test.call));
        contiguous_verify(&test);
    }
}

/* The last rank is neither a leader nor in the top leader's team. */
static void a_member_that_differs_fails_all(struct rank *self)
{
    float data[3] = {0};
    bool differs = self->index == self->size - 1;
    CHECK_STATUS(am_all_reduce(self->comm, data, data, 2 + differs, AM_F32, AM_SUM),
                 AM_ERR_MISMATCH);
    CHECK_SAYS(self->comm, "rank %d passed 3 x f32, rank 0 passed 2 x f32", self->size - 1);
}

static void a_bad_description_is_refused(struct rank *self)
{
    CHECK(setenv("ALLMESH_DOMAIN_RANKS", self->round ? "0" : "eight", 1) == 0);
    check_join_refused(self, AM_ERR_ARGUMENT, "ALLMESH_DOMAIN_RANKS");
}

/* Of 27 ranks, nine domains form two teams under a third level. */
#define SIZES .sizes = {4, 7, SLOW_BUILD ? 0 : 27}

int main(void)
{
    CHECK(setenv("ALLMESH_DOMAIN_RANKS", " 3\r\n", 1) == 0);
    const struct CMUnitTest tests[] = {
        ON_BOTH(each_kind_takes_its_algorithm, SIZES),
        ON_THREADS(general_calls_equal_the_oracle, SIZES, .options.chunk_bytes = 256),
        ON_PROCESSES(general_calls_equal_the_oracle, SIZES, .rounds = 2,
                     .options.chunk_bytes = 128),
        ON_BOTH(contiguous_and_general_calls_mix, SIZES),
        ON_BOTH(a_member_that_differs_fails_all, .sizes = {5, 27}),
        ON_PROCESSES(a_bad_description_is_refused, .sizes = {1}, .rounds = 2, .unjoined = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
