/* Exact sums in one process, with every kernel set. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "reduce/float_mode.h"
#include "reduce/reduce.h"
#include "support/exact_oracle.h"
#include "support/job.h"

static uint64_t result_of(const struct terms *terms)
{
    uint64_t bits = 0;
    CHECK_OK(terms->b ? am_exact_dot_local(terms->a, terms->b, &bits, terms->count, terms->dtype)
                      : am_exact_sum_local(terms->a, &bits, terms->count, terms->dtype));
    return bits;
}

static void check_every_set(const struct terms *terms, uint64_t expected, const char *what,
                            int index)
{
    const char *set;
    for (int i = 0; (set = am__kernel_set_name(i)); i++) {
        describe("%s %d: %s of %zu x %s, %s", what, index, terms->b ? "dot" : "sum", terms->count,
                 am_dtype_name(terms->dtype), set);
        am__use_kernel_set(set);
        CHECK_EQUAL(result_of(terms), expected);
    }
}

static const struct example {
    am_dtype dtype;
    int count;
    double a[4], b[4]; /* a sum if b[0] is 0 */
    uint64_t bits;
} examples[] = {
    {AM_F64, 0, {0}, {0}, 0},
    {AM_F64, 3, {1e308, 1, -1e308}, {0}, 0x3FF0000000000000},
    {AM_F64, 2, {1, 0x1p-53}, {0}, 0x3FF0000000000000},
    {AM_F64, 3, {1, 0x1p-53, 0x1p-1074}, {0}, 0x3FF0000000000001},
    {AM_F64, 2, {1, 0x3p-53}, {0}, 0x3FF0000000000002},
    {AM_F64, 3, {-1, 0x1p-54, 0x1p-1074}, {0}, 0xBFEFFFFFFFFFFFFF},
    {AM_F64, 2, {0x1p-1022, -0x1p-1074}, {0}, 0x000FFFFFFFFFFFFF},
    {AM_F64, 3, {DBL_MAX, DBL_MAX, -DBL_MAX}, {0}, 0x7FEFFFFFFFFFFFFF},
    {AM_F64, 2, {DBL_MAX, 0x1p970}, {0}, 0x7FF0000000000000},
    {AM_F64, 3, {DBL_MAX, 0x1p970, -0x1p-1074}, {0}, 0x7FEFFFFFFFFFFFFF},
    {AM_F64, 3, {-INFINITY, DBL_MAX, DBL_MAX}, {0}, 0xFFF0000000000000},
    {AM_F64, 2, {INFINITY, -INFINITY}, {0}, 0x7FF8000000000000},
    {AM_F64, 1, {-NAN}, {0}, 0x7FF8000000000000},
    {AM_F64, 2, {-0.0, -0.0}, {0}, 0x8000000000000000},
    {AM_F64, 2, {-0.0, 0}, {0}, 0},
    {AM_F64, 3, {-0.0, -1, 1}, {0}, 0},
    {AM_F64, 3, {1e300, 2, -1e300}, {1e300, 3, 1e300}, 0x4018000000000000},
    {AM_F64, 2, {1 + 0x1p-52, -1}, {1 - 0x1p-52, 1}, 0xB970000000000000},
    {AM_F64, 1, {0x1p-1074}, {0.5}, 0},
    {AM_F64, 2, {0x1p-1074, 0x1p-1074}, {0.5, 0x1p-1074}, 1},
    {AM_F64, 1, {-1e-300}, {1e-300}, 0x8000000000000000},
    {AM_F64, 2, {0, -0.0}, {-1, 1}, 0x8000000000000000},
    {AM_F64, 1, {DBL_MAX}, {-DBL_MAX}, 0xFFF0000000000000},
    {AM_F64, 2, {DBL_MAX, INFINITY}, {-DBL_MAX, 0x1p-1074}, 0x7FF0000000000000},
    {AM_F64, 1, {0}, {INFINITY}, 0x7FF8000000000000},
    {AM_F32, 3, {1, 0x1p-24, 0x1p-149}, {0}, 0x3F800001}, /* 1, if rounded to f64 first */
    {AM_F32, 2, {FLT_MAX, 0x1p103}, {0}, 0x7F800000},
    {AM_F32, 2, {NAN, 1}, {0}, 0x7FC00000},
    {AM_F32, 2, {0x1p-149, 0x1p-149}, {0.5, 0x1p-149}, 1},
    {AM_F32, 3, {FLT_MAX, -0x1p-149, -FLT_MAX}, {FLT_MAX, 1, FLT_MAX}, 0x80000001},
};

/* Terms of -0 change no sum but the empty one, and lead the others into the kernels' blocks. */
static void check_example(int index, size_t padding)
{
    const struct example *example = &examples[index];
    size_t count = example->count ? example->count + padding : 0;
    double *a = allocate((2 * count + 1) * sizeof *a), *b = a + count;
    for (size_t i = 0; i < count; i++) {
        a[i] = i < (size_t)example->count ? example->a[i] : -0.0;
        b[i] = i < (size_t)example->count ? example->b[i] : 1;
    }
    struct terms terms = given_terms(example->dtype, a, example->b[0] ? b : NULL, count);
    check_every_set(&terms, example->bits, "example", index);
    CHECK_EQUAL(exact_oracle(&terms), example->bits);
    free_terms(&terms);
    free(a);
}

static void known_results(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT(examples); i++)
        for (size_t padding = 0; padding < 2000; padding = 30 * padding + 40)
            check_example(i, padding);
}

static void random_terms_match_the_oracle(void **state)
{
    (void)state;
    const char *more = getenv("TEST_EXACT_SEEDS");
    int seeds = more ? (int)strtol(more, NULL, 10) : SLOW_BUILD ? 400 : 4000;
    for (int seed = 0; seed < seeds; seed++) {
        struct rng rng = {(uint64_t)seed};
        int most = seed % 200 == 0 ? 40000 : 4 << random_below(&rng, 11);
        struct terms terms = random_terms(&rng, (size_t)random_below(&rng, most));
        check_every_set(&terms, exact_oracle(&terms), "seed", seed);
        free_terms(&terms);
    }
}

/* The largest mantissas at each place in a bin, all of one sign. One far smaller term in every 256
 * keeps blocks from being sliced. */
static void equal_terms_overflow_nothing(void **state)
{
    (void)state;
    enum { TERMS = 33000 };
    double *values = allocate(TERMS * sizeof *values);
    for (int turn = 0; turn < 32; turn += SLOW_BUILD ? 3 : 1) {
        for (int i = 0; i < TERMS; i++)
            values[i] = turn & 8 && i % 256 == 0 ? 0x1p-1074 : (2 - DBL_EPSILON) * (1 << turn % 8);
        struct terms terms = given_terms(AM_F64, values, turn & 16 ? values : NULL, TERMS);
        check_every_set(&terms, exact_oracle(&terms), "turn", turn);
        free_terms(&terms);
    }
    free(values);
}

/* Only the lowest bit of one term is left, at each distance from the largest of its block. */
static void no_gap_loses_the_last_bit(void **state)
{
    (void)state;
    for (int turn = 0; turn < 8 * 480; turn += SLOW_BUILD ? 7 : 1) {
        am_dtype dtype = turn & 1 ? AM_F32 : AM_F64;
        int gap = turn / 8 % (dtype == AM_F64 ? 480 : 200), scale = -gap / 2;
        double ulp = dtype == AM_F64 ? DBL_EPSILON : FLT_EPSILON;
        double x = turn & 2 ? 2 - ulp : 1 + ulp, near = turn & 2 ? 2 : 1;
        double large = ldexp(1, gap + scale), small = ldexp(x, scale), cut = ldexp(-near, scale);
        double a[16] = {large, -large, small, cut}, b[16] = {1, 1, x, 2 * x - near};
        struct terms terms = given_terms(dtype, a, turn & 4 ? b : NULL, COUNT(a));
        check_every_set(&terms, exact_oracle(&terms), "turn", turn);
        free_terms(&terms);
    }
}

static void the_callers_mode_is_ignored_and_kept(void **state)
{
    (void)state;
#ifdef __x86_64__
    const uint64_t hostile = 0xC040; /* upward, flushing, and with every trap */
#else
    const uint64_t hostile = 0x3400000; /* upward, flushing, and with default NaNs */
#endif
    for (int seed = 0; seed < 300; seed++) {
        struct rng rng = {(uint64_t)seed};
        struct terms terms = random_terms(&rng, (size_t)random_below(&rng, 100));
        uint64_t expected = exact_oracle(&terms), usual = float_mode();
        am__use_kernel_set(am__kernel_set_name(seed % 2 && am__kernel_set_name(1) ? 1 : 0));
        set_float_mode(hostile);
        uint64_t result = result_of(&terms), after = float_mode();
        set_float_mode(usual);
        describe("seed %d", seed);
        CHECK_EQUAL(result, expected);
        CHECK_EQUAL(after, hostile);
        free_terms(&terms);
    }
}

static void bad_arguments(void **state)
{
    (void)state;
    double x = 1, out = 7;
    CHECK_STATUS(am_exact_sum_local(&x, &out, 1, AM_BF16), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "an exact sum needs f32 or f64, not bf16");
    CHECK_STATUS(am_exact_sum_local(NULL, &out, 1, AM_F64), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_exact_sum_local(&x, NULL, 1, AM_F64), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_exact_sum_local(&x, &out, SIZE_MAX, AM_F64), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_exact_dot_local(&x, NULL, &out, 1, AM_F64), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_exact_sum(NULL, &x, &out, 1, AM_F64), AM_ERR_ARGUMENT);
    CHECK(out == 7);
    CHECK_OK(am_exact_dot_local(NULL, NULL, &out, 0, AM_F64));
    CHECK(out == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_results),
        cmocka_unit_test(random_terms_match_the_oracle),
        cmocka_unit_test(equal_terms_overflow_nothing),
        cmocka_unit_test(no_gap_loses_the_last_bit),
        cmocka_unit_test(the_callers_mode_is_ignored_and_kept),
        cmocka_unit_test(bad_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
