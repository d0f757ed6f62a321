/* The kernels' own source, run on the host beside the oracle. */
#include <stdlib.h>

#include "device/cuda/kernels.h"
#include "support/check.h"
#include "support/inputs.h"
#include "support/oracle.h"

void reduce_on_host(const struct reduction *args);

static void compare(struct reduction *args, size_t count)
{
    args->bytes = count * am_dtype_size(args->dtype);
    char *expected = allocate(args->bytes), *got = args->out = allocate(args->bytes);
    for (int part = 0; part < args->parts; part++)
        args->factors[part] = factor_of(part);
    describe("%s of %d x %s", am_op_name(args->op), args->parts, am_dtype_name(args->dtype));
    oracle_reduce((const void *const *)args->inputs, args->factors, args->parts, expected, count,
                  args->dtype, args->op);
    reduce_on_host(args);
    CHECK_BYTES(got, expected, args->bytes);
    free(expected);
    free(got);
}

static void compare_every_op(struct reduction *args, size_t count)
{
    for (args->op = AM_SUM; args->op <= AM_MAXIMUM; args->op++)
        if (oracle_defined(args->dtype, args->op) && (args->parts > 1 || args->op == AM_SCALED_SUM))
            compare(args, count);
}

static void every_type_on_any_number_of_parts(void **state)
{
    (void)state;
    enum { ELEMENTS = 203 };
    static _Alignas(16) char parts[MOST_PARTS][ELEMENTS * 8 + 8];
    static struct reduction args;
    for (args.dtype = AM_F16; args.dtype <= AM_BOOL; args.dtype++) {
        for (args.parts = 1; args.parts <= MOST_PARTS; args.parts += args.parts < 18 ? 1 : 11) {
            for (int part = 0; part < args.parts; part++) {
                char *input = parts[part] + (part % 5 == 4);
                oracle_fill(input, ELEMENTS, args.dtype,
                            (uint64_t)args.parts * MOST_PARTS + (uint64_t)part);
                args.inputs[part] = input;
            }
            compare_every_op(&args, ELEMENTS);
        }
    }
}

/* Every pair of 8-bit floats, and every 16-bit float with several others. */
static void every_narrow_float(void **state)
{
    (void)state;
    enum { PATTERNS = 1 << 16 };
    static uint16_t wide[2][PATTERNS];
    static uint8_t narrow[2][PATTERNS];
    static struct reduction args = {.parts = 2};
    const am_dtype dtypes[] = {AM_F8_E4M3, AM_F8_E5M2, AM_F16, AM_F16, AM_BF16, AM_BF16};
    for (int turn = 0; turn < COUNT(dtypes); turn++) {
        for (unsigned i = 0; i < PATTERNS; i++) {
            narrow[0][i] = (uint8_t)i;
            narrow[1][i] = (uint8_t)(i >> 8);
            wide[0][i] = (uint16_t)i;
            wide[1][i] = (uint16_t)(turn % 2 ? i * 40503 : i ^ (i * 7 & 0x8FFF));
        }
        args.dtype = dtypes[turn];
        for (int part = 0; part < 2; part++)
            args.inputs[part] = turn < 2 ? (char *)narrow[part] : (char *)wide[part];
        compare_every_op(&args, PATTERNS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_on_any_number_of_parts),
        cmocka_unit_test(every_narrow_float),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
