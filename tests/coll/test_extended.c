/* Reductions over parts, scans, arg-min and arg-max, custom operations and results of another type,
 * against the oracle. test_extended_errors.c has what they refuse. */
#include <stdlib.h>

#include "support/general_case.h"
#include "support/oracle.h"
#include "support/paths.h"
#include "support/search_case.h"

static void play(struct generator *gen)
{
    static void (*const generators[])(struct generator *, struct general_case *) = {
        generate_over_parts, generate_scan, generate_over_parts, generate_combined_or_converted};
    struct general_case test;
    if (gen->turn % 5 == 4) {
        CHECK_OK(run_search_case(gen));
        return;
    }
    generators[gen->turn % 5](gen, &test);
    CHECK_OK(run_or_post(gen, &test.call));
    general_case_verify(&test);
}

static void equals_oracle(struct rank *self)
{
    unsigned paths = sweep(self, SLOW_BUILD ? 72 : 80, play);
    if (self->size > 1 && self->options.chunk_bytes)
        check_paths(paths, ONE_SHOT | TWO_SHOT |
                               (self->is_thread && self->options.chunk_bytes == 64 ? BINOMIAL : 0));
}

/* Through the fast path, unless the runs are out of order or a rank's partials are too long. */
static void the_contiguous_call_gives_the_local_bits(struct rank *self)
{
    enum { MOST = 40, LONGEST = 700 };
    static _Thread_local char values[MOST][8 * LONGEST], out[8 * LONGEST], wanted[8 * LONGEST];
    struct rng rng = {1};
    for (int turn = 0; turn < 150; turn++) {
        const void *inputs[MOST];
        struct split_case cut;
        am_dtype dtype;
        am_op op;
        do
            random_type(&rng, AM_ALL_REDUCE, &dtype, &op);
        while (op == AM_SCALED_SUM);
        int parts = 1 + random_below(&rng, MOST);
        size_t count = (size_t)random_below(&rng, one_in(&rng, 8) ? LONGEST : 12);
        random_split(&rng, &cut, (struct shape){AM_U8, 1, {(size_t)parts}}, 0, self->size);
        am_range held = cut.ranges[one_in(&rng, 5) ? self->size - 1 - self->index : self->index];
        describe("turn %d: %s of %d parts of %zu x %s", turn, am_op_name(op), parts, count,
                 am_dtype_name(dtype));
        for (int part = 0; part < parts; part++) {
            oracle_fill(values[part], count, dtype, random_bits(&rng));
            inputs[part] = values[part];
        }
        CHECK_OK(am_reduce_local(inputs, parts, wanted, count, dtype, op));
        char *result = held.length && turn % 2 ? values[held.start + held.length - 1] : out;
        CHECK_OK(am_all_reduce_parts(self->comm, inputs + held.start, held, parts, result, count,
                                     dtype, op));
        CHECK_BYTES(result, wanted, count * am_dtype_size(dtype));
    }
}

static void the_most_parts(struct rank *self)
{
    float *values = allocate((AM_MAX_PARTS + 2) * sizeof *values), sums[3], wanted[2];
    const void **inputs = allocate(AM_MAX_PARTS * sizeof *inputs);
    am_range held;
    for (int part = 0; part < AM_MAX_PARTS; part++) {
        values[part] = 1 / (float)(1 + part % 1000);
        inputs[part] = &values[part];
    }
    CHECK_OK(am_split_range(NULL, AM_MAX_PARTS, self->size, self->index, &held));
    CHECK_OK(am_reduce_local(inputs, AM_MAX_PARTS, wanted, 1, AM_F32, AM_SUM));
    am_call call =
        *CALL(AM_ALL_REDUCE, AM_SUM, am_vector(NULL, 2, AM_F32), am_vector(sums, 2, AM_F32),
              .parts = &(am_parts){AM_MAX_PARTS, held, inputs + held.start, NULL});
    for (call.in.strides[0] = 1; call.in.strides[0] <= 2; call.in.strides[0]++) {
        CHECK_OK(am_run(self->comm, &call));
        CHECK_BYTES(sums, wanted, sizeof(float));
    }
    free(inputs);
    free(values);
}

/* Parts 0 to 2 are the subtrees (0+1) and 2, and parts 3 to 7 are 3 and (4+5)+(6+7). */
static void a_rank_sends_one_partial_for_each_subtree(struct rank *self)
{
    enum { COUNT = 1 << 16 };
    float *part = allocate(COUNT * sizeof(float)), *out = allocate(COUNT * sizeof(float));
    const void *inputs[] = {part, part, part, part, part};
    const am_range runs[][2] = {{{0, 4}, {4, 4}}, {{0, 3}, {3, 5}}};
    for (size_t subtrees = 1; subtrees <= 2; subtrees++) {
        CHECK_OK(am_all_reduce_parts(self->comm, inputs, runs[subtrees - 1][self->index], 8, out,
                                     COUNT, AM_F32, AM_SUM));
        CHECK_EQUAL(last_stats(self->comm).bytes_sent, (subtrees + 1) * COUNT * sizeof(float) / 2);
    }
    free(part);
    free(out);
}

static void scans_give_offsets(struct rank *self)
{
    int64_t length = self->index + 1, start = -1, end = length;
    CHECK_OK(am_exclusive_scan(self->comm, &length, &start, 1, AM_I64, AM_SUM));
    CHECK_OK(am_scan(self->comm, &end, &end, 1, AM_I64, AM_SUM));
    CHECK_EQUAL(start, self->index * length / 2);
    CHECK_EQUAL(end, start + length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEPS(equals_oracle),
        ON_BOTH(the_contiguous_call_gives_the_local_bits, .sizes = {1, 2, 3, 7}),
        ON_THREADS(the_most_parts, .sizes = {1, 3}),
        ON_PROCESSES(a_rank_sends_one_partial_for_each_subtree, .sizes = {2}),
        ON_BOTH(scans_give_offsets, .sizes = {1, 4}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
