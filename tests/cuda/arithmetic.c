/* The kernels' own source, run on the host beside the oracle. */
#include <stdlib.h>

#include "device/cuda/kernels.h"
#include "support/check.h"
#include "support/inputs.h"
#include "support/oracle.h"

void reduce_on_host(const struct reduction *order);

static void compare(struct reduction *order, size_t count)
{
    order->bytes = count * am_dtype_size(order->dtype);
    char *expected = allocate(order->bytes), *got = order->out = allocate(order->bytes);
    for (int part = 0; part < order->parts; part++)
        order->factors[part] = factor_of(part);
    describe("%s of %d x %s", am_op_name(order->op), order->parts, am_dtype_name(order->dtype));
    oracle_reduce((const void *const *)order->inputs, order->factors, order->parts, expected, count,
                  order->dtype, order->op);
    reduce_on_host(order);
    CHECK_BYTES(got, expected, order->bytes);
    free(expected);
    free(got);
}

static void compare_every_op(struct reduction *order, size_t count)
{
    for (order->op = AM_SUM; order->op <= AM_SCALED_SUM; order->op++)
        if (oracle_defined(order->dtype, order->op) &&
            (order->parts > 1 || order->op == AM_SCALED_SUM))
            compare(order, count);
}

static void every_type_on_any_number_of_parts(void **state)
{
    (void)state;
    enum { ELEMENTS = 203 };
    static _Alignas(16) char parts[MOST_PARTS][ELEMENTS * 8 + 8];
    static struct reduction order;
    for (order.dtype = AM_F16; order.dtype <= AM_BOOL; order.dtype++) {
        for (order.parts = 1; order.parts <= MOST_PARTS; order.parts += order.parts < 18 ? 1 : 11) {
            for (int part = 0; part < order.parts; part++) {
                char *input = parts[part] + (part % 5 == 4);
                oracle_fill(input, ELEMENTS, order.dtype,
                            (uint64_t)order.parts * MOST_PARTS + (uint64_t)part);
                order.inputs[part] = input;
            }
            compare_every_op(&order, ELEMENTS);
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
    static struct reduction order = {.parts = 2};
    const am_dtype dtypes[] = {AM_F8_E4M3, AM_F8_E5M2, AM_F16, AM_F16, AM_BF16, AM_BF16};
    for (int turn = 0; turn < COUNT(dtypes); turn++) {
        for (unsigned i = 0; i < PATTERNS; i++) {
            narrow[0][i] = (uint8_t)i;
            narrow[1][i] = (uint8_t)(i >> 8);
            wide[0][i] = (uint16_t)i;
            wide[1][i] = (uint16_t)(turn % 2 ? i * 40503 : i ^ (i * 7 & 0x8FFF));
        }
        order.dtype = dtypes[turn];
        for (int part = 0; part < 2; part++)
            order.inputs[part] = turn < 2 ? (char *)narrow[part] : (char *)wide[part];
        compare_every_op(&order, PATTERNS);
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
