/* Widening, merging up the tree and rounding, against the oracle and am__reduce, bit for bit. */
#include <string.h>

#include "reduce/cases.h"
#include "reduce/float_mode.h"
#include "reduce/partial.h"
#include "support/check.h"
#include "support/oracle.h"

enum { MOST_PARTS = 1024, ROOM = 1 << 19, GUARD = 0xA5 };

static const void *inputs[MOST_PARTS];
static unsigned char pool[ROOM], partials[4 * ROOM], wanted[ROOM], result[ROOM];

/* Each part is cut at another element, as partials must keep the elements' order. */
static void widen_in_two(const struct am__reduction *reduction, int part, unsigned char *partial,
                         size_t count)
{
    size_t cut = part % 3 * count / 3;
    am__widen(reduction, factors[part],
              (const char *)inputs[part] + cut * am_dtype_size(reduction->dtype),
              partial + cut * am__partial_width(reduction), count - cut);
    am__widen(reduction, factors[part], inputs[part], partial, cut);
}

/* Into result + 1. The partials lie at every misalignment, with a guard byte after each. */
static void reduce_by_partials(struct am__reduction reduction, size_t count)
{
    reduction.factors = NULL;
    size_t stride = count * am__partial_width(&reduction) + 1;
    memset(partials, GUARD, reduction.parts * stride);
    for (int part = reduction.parts - 1; part >= 0; part--)
        widen_in_two(&reduction, part, partials + part * stride, count);
    for (int step = 1; step < reduction.parts; step *= 2)
        for (int part = 0; part + step < reduction.parts; part += 2 * step) {
            unsigned char *left = partials + part * stride, *right = left + step * stride;
            am__merge(&reduction,
                      (const void *[]){part % 3 ? left : right, part % 3 ? right : left}, 2, left,
                      count);
        }
    am__round_partials(&reduction, partials, result + 1, count);
    for (int part = 1; part <= reduction.parts; part++)
        CHECK_EQUAL(partials[part * stride - 1], GUARD);
}

static void compare(const struct am__reduction *reduction, size_t bytes, const char *way)
{
    if (memcmp(result + 1, wanted, bytes) != 0 || result[0] != GUARD || result[bytes + 1] != GUARD)
        fail_msg("%s, %s: %s %s of %d parts of %zu bytes", am_kernels(), way,
                 am_dtype_name(reduction->dtype), am_op_name(reduction->op), reduction->parts,
                 bytes);
}

static void check_sets(const struct am__reduction *reduction, size_t count, uint64_t mode)
{
    size_t bytes = count * am_dtype_size(reduction->dtype);
    oracle_reduce(inputs, factors, reduction->parts, wanted, count, reduction->dtype,
                  reduction->op);
    for (int set = 0; use_set(set); set++) {
        memset(result, GUARD, bytes + 2);
        set_float_mode(mode);
        uint64_t before = float_mode();
        reduce_by_partials(*reduction, count);
        uint64_t changes = float_mode() ^ before;
        set_float_mode(DEFAULT_FLOAT_MODE);
        CHECK_EQUAL(changes & ~(uint64_t)FLOAT_STATUS_FLAGS, 0);
        compare(reduction, bytes, "by partials");
        am__reduce(reduction, inputs, result + 1, count);
        compare(reduction, bytes, "at once");
    }
}

/* The first column is subnormal, and the second is NaN. */
static size_t fill_parts(const struct am__reduction *reduction, size_t bytes)
{
    size_t width = am_dtype_size(reduction->dtype), count = bytes / width;
    for (int part = 0; part < reduction->parts; part++) {
        unsigned char *data = pool + part * ((bytes + 1) | 1);
        oracle_fill(data, count, reduction->dtype, 1000 * reduction->parts + part);
        memcpy(data, &(uint64_t){1 + part % 3}, width);
        memset(data + width, 0xFF, width);
        inputs[part] = data;
    }
    return count;
}

static void check_vectors_and_tail(const struct am__reduction *reduction)
{
    size_t count = fill_parts(reduction, reduction->parts <= 9 ? 2399 : 159);
    check_sets(reduction, count, DEFAULT_FLOAT_MODE);
}

TEST(any_number_of_parts)
{
    const int part_counts[] = {2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 101, 1023, MOST_PARTS};
    for (int i = 0; i < COUNT(part_counts); i++)
        for_each_kernel(part_counts[i], check_vectors_and_tail);
}

static void check_short_lengths(const struct am__reduction *reduction)
{
    for (size_t count = fill_parts(reduction, 136) + 1; count-- > 0;)
        check_sets(reduction, count, DEFAULT_FLOAT_MODE);
}

TEST(every_short_length)
{
    for_each_kernel(3, check_short_lengths);
}

static void check_hostile_modes(const struct am__reduction *reduction)
{
    size_t count = fill_parts(reduction, 1000);
    for (int i = 0; i < COUNT(hostile_modes); i++)
        check_sets(reduction, count, hostile_modes[i]);
}

TEST(the_callers_float_mode_neither_matters_nor_changes)
{
    for_each_kernel(2, check_hostile_modes);
    for_each_kernel(3, check_hostile_modes);
}

static void check_all_patterns(const struct am__reduction *reduction)
{
    size_t width = am_dtype_size(reduction->dtype);
    if (width > 2 || am__partials_are_plain(reduction))
        return;
    size_t count = (size_t)1 << 8 * width;
    for (size_t pattern = 0; pattern < count + 2; pattern++)
        memcpy(pool + pattern * width, &pattern, width);
    for (int part = 0; part < reduction->parts; part++)
        inputs[part] = pool + part * width;
    check_sets(reduction, count, DEFAULT_FLOAT_MODE);
}

TEST(every_narrow_element)
{
    for_each_kernel(3, check_all_patterns);
}

TEST(integer_means_of_extremes)
{
    for (am_dtype dtype = AM_I8; dtype <= AM_U64; dtype++) {
        size_t width = am_dtype_size(dtype), count = 0;
        uint64_t top = (uint64_t)1 << (8 * width - 1), edges[] = {0, -1, top, top - 1};
        for (int edge = 0; edge < 4; edge++)
            for (int step = -1; step <= 1; step++, count++) {
                memcpy(pool + count * width, &edges[edge], width);
                memcpy(pool + ROOM / 2 + count * width, &(uint64_t){edges[edge] + step}, width);
            }
        for (int part = 0; part < MOST_PARTS; part++)
            inputs[part] = part == 1 ? pool + ROOM / 2 : pool;
        for (int parts = MOST_PARTS - 1; parts <= MOST_PARTS; parts++)
            check_sets(&(struct am__reduction){dtype, AM_MEAN, parts, .factors = NULL}, count,
                       DEFAULT_FLOAT_MODE);
    }
}

TEST(partials_are_plain_where_the_type_holds_them)
{
    const struct {
        struct am__reduction reduction;
        bool plain;
        size_t width;
    } cases[] = {
        {{AM_F32, AM_SUM, 3, NULL, NULL}, true, 4},
        {{AM_F64, AM_PROD, 3, NULL, NULL}, true, 8},
        {{AM_F16, AM_MAX, 3, NULL, NULL}, true, 2},
        {{AM_I8, AM_SUM, 3, NULL, NULL}, true, 1},
        {{AM_BOOL, AM_SUM, 3, NULL, NULL}, true, 1},
        {{AM_BF16, AM_MEAN, 2, NULL, NULL}, true, 2},
        {{AM_BF16, AM_SUM, 3, NULL, NULL}, false, 4},
        {{AM_F32, AM_MEAN, 4, NULL, NULL}, false, 4},
        {{AM_F64, AM_SCALED_SUM, 2, NULL, NULL}, false, 8},
        {{AM_U8, AM_MEAN, 3, NULL, NULL}, false, 4},
        {{AM_I32, AM_MEAN, 3, NULL, NULL}, false, 8},
        {{AM_I64, AM_MEAN, 3, NULL, NULL}, false, 16},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        CHECK_EQUAL(am__partials_are_plain(&cases[i].reduction), cases[i].plain);
        CHECK_EQUAL(am__partial_width(&cases[i].reduction), cases[i].width);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_parts),
        cmocka_unit_test(every_short_length),
        cmocka_unit_test(the_callers_float_mode_neither_matters_nor_changes),
        cmocka_unit_test(every_narrow_element),
        cmocka_unit_test(integer_means_of_extremes),
        cmocka_unit_test(partials_are_plain_where_the_type_holds_them),
    };
    return cmocka_run_group_tests(tests, make_factors, NULL);
}
