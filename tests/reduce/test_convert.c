/* Conversions between float types, against the oracle, on every kernel set. */
#include <fenv.h>
#include <string.h>

#include "reduce/cases.h"
#include "reduce/convert.h"
#include "support/device.h"
#include "support/guarded_tensor.h"

enum { VALUES = 1 << 16 };

static char in[8 * VALUES + 1], out[8 * VALUES + 2], wanted[8 * VALUES];

static void check_all_targets(am_dtype from, size_t count)
{
    for (am_dtype to = AM_F16; to <= AM_F8_E5M2; to++) {
        size_t bytes = count * am_dtype_size(to);
        oracle_convert(to, wanted, from, in + 1, count);
        for (int set = 0; to != from && use_set(set); set++) {
            describe("%s: %s to %s", am_kernels(), am_dtype_name(from), am_dtype_name(to));
            memset(out, 7, bytes + 2);
            fesetround(set % 2 ? FE_UPWARD : FE_TONEAREST);
            am__convert(to, out + 1, from, in + 1, count);
            CHECK_EQUAL(fegetround(), set % 2 ? FE_UPWARD : FE_TONEAREST);
            fesetround(FE_TONEAREST);
            CHECK_BYTES(out + 1, wanted, bytes);
            CHECK(out[0] == 7 && out[bytes + 1] == 7);
        }
    }
}

TEST(every_narrow_value)
{
    for (size_t value = 0; value < VALUES; value++)
        memcpy(in + 1 + 2 * value, &(uint16_t){(uint16_t)value}, 2);
    check_all_targets(AM_F16, VALUES);
    check_all_targets(AM_BF16, VALUES);
    check_all_targets(AM_F8_E4M3, 513);
    check_all_targets(AM_F8_E5M2, 513);
}

/* Just beside a tie of a narrow type, two roundings give another result than one. */
TEST(wide_values_at_and_beside_ties)
{
    struct rng rng = {1};
    for (am_dtype dtype = AM_F32; dtype <= AM_F64; dtype++) {
        size_t width = am_dtype_size(dtype), count = VALUES / 4 - 1;
        oracle_fill(in + 1, count, dtype, 1);
        for (size_t i = 0; i < count; i++) {
            uint64_t bits = 0;
            memcpy(&bits, in + 1 + i * width, width);
            int dropped = random_below(&rng, dtype == AM_F32 ? 24 : 53);
            bits = (bits >> dropped << dropped) + (uint64_t)(random_below(&rng, 3) - 1);
            memcpy(in + 1 + i * width, &bits, width);
        }
        check_all_targets(dtype, count);
    }
}

TEST(doubles_at_the_ends_of_every_range)
{
    size_t count = 0;
    for (uint64_t exponent = 1023 - 160; exponent < 1023 + 130; exponent++)
        for (uint64_t step = 0; step < 6; step++)
            memcpy(in + 1 + 8 * count++,
                   &(uint64_t){(step & 1) << 63 | ((exponent << 52) + step / 2 - 1)}, 8);
    check_all_targets(AM_F64, count);
}

static void copy_tensors(int seed)
{
    struct rng rng = {(uint64_t)seed};
    struct shape from = random_shape(&rng, AM_F16 + random_below(&rng, 6), 0, seed % 9 ? 90 : 9000);
    struct shape to = from;
    to.dtype = AM_F16 + random_below(&rng, 6);
    struct guarded_tensor source = random_guarded_tensor(&rng, from, &(struct arena){0});
    struct guarded_tensor target = random_guarded_tensor(&rng, to, &(struct arena){0});
    describe("seed %d", seed);
    guarded_fill(&source, source.view, array_input(from, AM_SUM, 1, 0));
    guarded_expect(&target, target.view, array_convert(array_input(from, AM_SUM, 1, 0), to.dtype));
    struct device_copy in_copy, out_copy;
    const am_tensor *first =
        &device_copy_open(&in_copy, seed % 3, &(am_call){.in = source.view})->in;
    CHECK_OK(am_tensor_copy(
        first, &device_copy_open(&out_copy, seed / 3 % 3, &(am_call){.out = target.view})->out));
    device_copy_close(&in_copy);
    device_copy_close(&out_copy);
    guarded_verify(&source);
    guarded_verify(&target);
}

TEST(copies_convert_between_any_strides_and_devices)
{
    hidden_device_register();
    for (int seed = 0; seed < 300; seed++)
        copy_tensors(seed);
}

TEST(copies_refuse_overlap_and_integers)
{
    am_tensor floats = am_vector(in, 4, AM_F32), halves = am_vector(in, 4, AM_F16);
    am_tensor integers = am_vector(out, 4, AM_I32), longer = am_vector(out, 5, AM_F16);
    CHECK_STATUS(am_tensor_copy(&floats, &halves), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "overlap");
    CHECK_STATUS(am_tensor_copy(&floats, &integers), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_tensor_copy(&floats, &longer), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "out is 5 x f16, but must be 4 x f16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_narrow_value),
        cmocka_unit_test(wide_values_at_and_beside_ties),
        cmocka_unit_test(doubles_at_the_ends_of_every_range),
        cmocka_unit_test(copies_convert_between_any_strides_and_devices),
        cmocka_unit_test(copies_refuse_overlap_and_integers),
    };
    return cmocka_run_group_tests(tests, make_factors, NULL);
}
