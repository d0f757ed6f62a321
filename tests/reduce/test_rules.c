/* Each rule of docs/reductions.md on literal values, and the public functions' argument checks. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "allmesh.h"
#include "reduce/reduce.h"
#include "support/oracle.h"

enum { MAX_PARTS = 8, REPEATS = 301 /* reaches both the block loop and the tail */ };

/* Each literal part is repeated along its buffer. The oracle is held to the examples too. */
static void expect(am_dtype dtype, am_op op, const double *factors, const void *wanted,
                   const void *values, size_t parts)
{
    size_t width = am_dtype_size(dtype);
    char buffers[MAX_PARTS][REPEATS * 8], out[REPEATS * 8];
    const void *inputs[MAX_PARTS];
    for (size_t part = 0; part < parts; part++) {
        inputs[part] = buffers[part];
        for (size_t i = 0; i < REPEATS; i++)
            memcpy(buffers[part] + i * width, (const char *)values + part * width, width);
    }
    oracle_reduce(inputs, factors, (int)parts, out, 1, dtype, op);
    assert_memory_equal(out, wanted, width);
    for (int set = 0; am__kernel_set_name(set); set++) {
        assert_true(am__use_kernel_set(am__kernel_set_name(set)));
        memset(out, 0xA5, sizeof out);
        am_status status =
            factors ? am_reduce_local_scaled(inputs, factors, (int)parts, out, REPEATS, dtype)
                    : am_reduce_local(inputs, (int)parts, out, REPEATS, dtype, op);
        assert_int_equal(status, AM_OK);
        for (size_t i = 0; i < REPEATS; i++)
            assert_memory_equal(out + i * width, wanted, width);
    }
}

#define EXPECT_SCALED(type, dtype, op, factors, wanted, ...)           \
    expect(dtype, op, factors, &(type){wanted}, (type[]){__VA_ARGS__}, \
           sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define EXPECT(type, dtype, op, ...) EXPECT_SCALED(type, dtype, op, NULL, __VA_ARGS__)
#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(sums_follow_the_tree)
{
    EXPECT(float, AM_F32, AM_SUM, 1, 1e8F, 1, -1e8F, 1, 1);
    EXPECT(double, AM_F64, AM_SUM, 1, 1e17, 1, -1e17, 1, 1);
    /* Of seven, the last joins its two neighbours before it meets the first four. */
    EXPECT(float, AM_F32, AM_SUM, 1, 1, 0, 0, 0, 1e8F, 0, -1e8F);
}

TEST(narrow_floats_round_once_to_even)
{
    EXPECT(uint16_t, AM_BF16, AM_SUM, 0x4382, 0x4380, 0x3F80, 0x3F80, 0x3F80); /* 256+1+1+1: 260 */
    EXPECT(uint16_t, AM_BF16, AM_SUM, 0x4380, 0x4380, 0x3F80);                 /* 256+1: 256 */
    EXPECT(uint16_t, AM_F16, AM_SUM, 0x6802, 0x6800, 0x3C00, 0x3C00, 0x3C00);  /* 2048+3: 2052 */
    EXPECT(uint8_t, AM_F8_E4M3, AM_SUM, 0x5A, 0x58, 0x38, 0x38, 0x38);         /* 16+3: 20 */
    EXPECT(uint8_t, AM_F8_E5M2, AM_SUM, 0x4A, 0x48, 0x3C, 0x3C, 0x3C);         /* 8+3: 12 */
}

TEST(float_means_outlast_an_overflowing_sum)
{
    EXPECT(uint16_t, AM_F16, AM_MEAN, 0x7B53, 0x7B53, 0x7B53, 0x7B53, 0x7B53); /* 60000 */
    EXPECT(float, AM_F32, AM_MEAN, 3e38F, 3e38F, 3e38F);
    EXPECT(float, AM_F32, AM_MEAN, 31, 31, 31, 31, 31, 31, 31, 31);
    EXPECT(double, AM_F64, AM_MEAN, 0x1p1023, 0x1p1023, 0x1p1023, 0x1p1023);
}

TEST(scaled_sums_use_each_parts_factor)
{
    const double factors[] = {0.5, -2, 3}, beyond_f32[] = {1 + 0x1p-30, 1};
    EXPECT_SCALED(float, AM_F32, AM_SCALED_SUM, factors, 15, 4, 1, 5);
    EXPECT_SCALED(float, AM_F32, AM_SCALED_SUM, factors, 2, 4);
    EXPECT_SCALED(float, AM_F32, AM_SCALED_SUM, beyond_f32, 0, 1, -1);
    EXPECT_SCALED(double, AM_F64, AM_SCALED_SUM, beyond_f32, 0x1p-30, 1, -1);
}

TEST(integers_wrap)
{
    EXPECT(int8_t, AM_I8, AM_SUM, -128, 127, 1);
    EXPECT(uint16_t, AM_U16, AM_PROD, 1, 65535, 65535);
    EXPECT(int64_t, AM_I64, AM_PROD, INT64_MIN, INT64_MIN, -1);
}

TEST(integer_means_are_exact_and_round_toward_zero)
{
    EXPECT(int32_t, AM_I32, AM_MEAN, -3, -7, 0);
    EXPECT(int8_t, AM_I8, AM_MEAN, 127, 127, 127);
    EXPECT(int64_t, AM_I64, AM_MEAN, 0, INT64_MIN, INT64_MAX);
    EXPECT(int64_t, AM_I64, AM_MEAN, INT64_MIN + 1, INT64_MIN, INT64_MIN, INT64_MIN + 1);
    EXPECT(uint64_t, AM_U64, AM_MEAN, UINT64_MAX - 1, UINT64_MAX, UINT64_MAX, UINT64_MAX - 1);
}

TEST(nans_lose_and_zeros_are_ordered)
{
    EXPECT(uint32_t, AM_F32, AM_MAXIMUM, 0x7FC00000, 0x7F800000, 0xFFC00001, 0x40000000);
    EXPECT(uint32_t, AM_F32, AM_MINIMUM, 0x7FC00000, 0xFF800000, 0x7F800001);
    EXPECT(uint8_t, AM_F8_E4M3, AM_MINIMUM, 0x7F, 0xFE, 0x7F);
    EXPECT(float, AM_F32, AM_MINIMUM, -0.0F, 0.0F, -0.0F);
    EXPECT(float, AM_F32, AM_MAXIMUM, 3, 3, -INFINITY, 2);
    EXPECT(float, AM_F32, AM_MAX, 2, NAN, 2);
    EXPECT(float, AM_F32, AM_MAX, 2, 2, NAN);
    EXPECT(float, AM_F32, AM_MIN, INFINITY, NAN, INFINITY, -NAN);
    EXPECT(uint32_t, AM_F32, AM_MIN, 0x7FC00000, 0xFFC00001, 0x7F800001);
    EXPECT(float, AM_F32, AM_MIN, -0.0F, 0.0F, -0.0F);
    EXPECT(float, AM_F32, AM_MAX, 0.0F, 0.0F, -0.0F);
    EXPECT(float, AM_F32, AM_SUM, -0.0F, -0.0F, -0.0F, -0.0F);
}

TEST(each_type_has_one_nan)
{
    EXPECT(uint64_t, AM_F64, AM_SUM, 0x7FF8000000000000, 0xFFF0000000000123, 0);
    EXPECT(uint32_t, AM_F32, AM_SUM, 0x7FC00000, 0x7F800000, 0xFF800000);
    EXPECT(uint16_t, AM_BF16, AM_SUM, 0x7FC0, 0xFFFF, 0);
    EXPECT(uint16_t, AM_F16, AM_SUM, 0x7E00, 0xFC01, 0);
    EXPECT(uint8_t, AM_F8_E5M2, AM_SUM, 0x7E, 0xFD, 0);
    EXPECT(uint8_t, AM_F8_E4M3, AM_SUM, 0x7F, 0xFF, 0);
}

TEST(overflow_gives_infinity_and_subnormals_stay)
{
    EXPECT(float, AM_F32, AM_SUM, INFINITY, 3e38F, 3e38F);
    EXPECT(uint16_t, AM_F16, AM_SUM, 0xFC00, 0xFB53, 0xFB53);
    EXPECT(uint8_t, AM_F8_E5M2, AM_SUM, 0x7C, 0x7B, 0x7B);
    EXPECT(uint8_t, AM_F8_E4M3, AM_SUM, 0x7F, 0xFE, 0xFE);
    EXPECT(uint8_t, AM_F8_E4M3, AM_SUM, 0x7E, 0x7E, 0x58); /* 448+16 ties down to 448 */
    EXPECT(uint32_t, AM_F32, AM_SUM, 3, 1, 2);
    EXPECT(uint16_t, AM_BF16, AM_SUM, 3, 1, 2);
    EXPECT(uint16_t, AM_F16, AM_SUM, 3, 1, 2);
}

TEST(bitwise_operations_take_integers)
{
    EXPECT(uint32_t, AM_U32, AM_AND, 0x80000008, 0x8000000C, 0x8000000A);
    EXPECT(int16_t, AM_I16, AM_OR, 14, 12, 10);
    EXPECT(int64_t, AM_I64, AM_XOR, -7, 12, 10, -1);
}

TEST(bools_are_truth_values)
{
    EXPECT(uint8_t, AM_BOOL, AM_SUM, 1, 128, 128);
    EXPECT(uint8_t, AM_BOOL, AM_MAX, 1, 0, 7);
    EXPECT(uint8_t, AM_BOOL, AM_PROD, 1, 16, 16);
    EXPECT(uint8_t, AM_BOOL, AM_MIN, 0, 0, 7);
    EXPECT(uint8_t, AM_BOOL, AM_AND, 1, 1, 2);
    EXPECT(uint8_t, AM_BOOL, AM_XOR, 0, 1, 2);
}

TEST(one_part_is_a_copy)
{
    EXPECT(uint32_t, AM_F32, AM_MEAN, 0xFF800123, 0xFF800123);
    EXPECT(uint8_t, AM_BOOL, AM_OR, 7, 7);
}

static void expect_refusal(am_status status, const char *words)
{
    assert_int_equal(status, AM_ERR_ARGUMENT);
    if (!strstr(am_error(NULL), words))
        fail_msg("\"%s\" lacks \"%s\"", am_error(NULL), words);
}

TEST(undefined_operations_are_refused)
{
    const uint64_t zero = 0;
    const void *inputs[] = {&zero, &zero};
    uint64_t out;
    for (am_dtype dtype = 0; dtype <= AM_BOOL + 1; dtype++)
        for (int op = 0; op <= AM_MAXIMUM + 1; op++) {
            am_status status =
                op == AM_SCALED_SUM
                    ? am_reduce_local_scaled(inputs, (double[]){1, 1}, 2, &out, 1, dtype)
                    : am_reduce_local(inputs, 2, &out, 1, dtype, op);
            assert_int_equal(status, oracle_defined(dtype, op) ? AM_OK : AM_ERR_ARGUMENT);
        }
    expect_refusal(am_reduce_local(inputs, 2, &out, 1, AM_F32, AM_XOR),
                   "am_reduce_local: xor is not defined on f32");
    expect_refusal(am_reduce_local(inputs, 2, &out, 0, AM_BOOL, AM_MEAN), "mean is not defined");
    expect_refusal(am_reduce_local(inputs, 2, &out, 1, AM_OPAQUE(4), AM_SUM), "opaque");
}

TEST(bad_arguments_are_refused_before_any_write)
{
    float data[5] = {1, 2, 3, 4, 5}, *out = data + 1;
    const void *apart[] = {data + 3, data + 3}, *with_null[] = {data + 3, NULL};
    const void *before[] = {data + 3, data}, *after[] = {data + 2, data + 3};
    expect_refusal(am_reduce_local(apart, 0, out, 2, AM_F32, AM_SUM), "parts is 0");
    expect_refusal(am_reduce_local(apart, 65537, out, 2, AM_F32, AM_SUM), "parts is 65537");
    expect_refusal(am_reduce_local(NULL, 2, out, 2, AM_F32, AM_SUM), "inputs is NULL");
    expect_refusal(am_reduce_local(apart, 2, NULL, 2, AM_F32, AM_SUM), "out is NULL");
    expect_refusal(am_reduce_local(with_null, 2, out, 2, AM_F32, AM_SUM), "inputs[1] is NULL");
    expect_refusal(am_reduce_local(before, 2, out, 2, AM_F32, AM_SUM), "overlaps inputs[1]");
    expect_refusal(am_reduce_local(after, 2, out, 2, AM_F32, AM_SUM), "overlaps inputs[0]");
    expect_refusal(am_reduce_local(apart, 2, out, SIZE_MAX / 4 + 2, AM_F32, AM_SUM), "memory");
    expect_refusal(am_reduce_local(apart, 2, out, 2, AM_F32, AM_SCALED_SUM), "needs factors");
    expect_refusal(am_reduce_local_scaled(apart, NULL, 2, out, 2, AM_F32), "needs factors");
    assert_memory_equal(data, ((float[]){1, 2, 3, 4, 5}), sizeof data);

    assert_int_equal(am_reduce_local(NULL, 2, NULL, 0, AM_F32, AM_SUM), AM_OK);
    assert_int_equal(am_reduce_local(apart, 2, out, 2, AM_F32, AM_SUM), AM_OK);
    assert_memory_equal(data, ((float[]){1, 8, 10, 4, 5}), sizeof data);
}

TEST(the_best_kernel_set_is_the_default)
{
    assert_string_equal(am_kernels(), am__kernel_set_name(0));
    assert_false(am__use_kernel_set("abacus"));
    assert_true(am__use_kernel_set("portable"));
    assert_string_equal(am_kernels(), "portable");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_kernel_set_is_the_default), /* before any test switches */
        cmocka_unit_test(sums_follow_the_tree),
        cmocka_unit_test(narrow_floats_round_once_to_even),
        cmocka_unit_test(float_means_outlast_an_overflowing_sum),
        cmocka_unit_test(scaled_sums_use_each_parts_factor),
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(integer_means_are_exact_and_round_toward_zero),
        cmocka_unit_test(nans_lose_and_zeros_are_ordered),
        cmocka_unit_test(each_type_has_one_nan),
        cmocka_unit_test(overflow_gives_infinity_and_subnormals_stay),
        cmocka_unit_test(bitwise_operations_take_integers),
        cmocka_unit_test(bools_are_truth_values),
        cmocka_unit_test(one_part_is_a_copy),
        cmocka_unit_test(undefined_operations_are_refused),
        cmocka_unit_test(bad_arguments_are_refused_before_any_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
