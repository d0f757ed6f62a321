/* Every kernel of every set that this CPU runs, against the oracle, bit for bit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "allmesh.h"
#include "reduce/cases.h"
#include "reduce/float_mode.h"
#include "reduce/reduce.h"
#include "support/oracle.h"

enum { MOST_PARTS = 65536, ROOM = 1 << 19, PATTERNS = 65536 };

static const void *inputs[MOST_PARTS];
static _Alignas(64) unsigned char pool[2 * ROOM], wanted[ROOM], result[ROOM + 128];

static void ask_oracle(const struct am__reduction *reduction, size_t count)
{
    oracle_reduce(inputs, reduction->factors, reduction->parts, wanted, count, reduction->dtype,
                  reduction->op);
}

static void compare(const struct am__reduction *reduction, const unsigned char *out, size_t count)
{
    size_t width = am_dtype_size(reduction->dtype), at = 0;
    if (memcmp(out, wanted, count * width) == 0)
        return;
    while (out[at] == wanted[at])
        at++;
    fail_msg("%s: %s %s of %d parts: element %zu of %zu has a byte %#x, not %#x", am_kernels(),
             am_dtype_name(reduction->dtype), am_op_name(reduction->op), reduction->parts,
             at / width, count, out[at], wanted[at]);
}

/* Into `result` at that offset, between two bytes that must stay. */
static void check_sets(const struct am__reduction *reduction, size_t count, size_t offset)
{
    size_t bytes = count * am_dtype_size(reduction->dtype);
    unsigned char *out = result + offset;
    ask_oracle(reduction, count);
    for (int set = 0; use_set(set); set++) {
        memset(out - 1, 0xA5, bytes + 2);
        am__reduce(reduction, inputs, out, count);
        compare(reduction, out, count);
        assert_true(out[-1] == 0xA5 && out[bytes] == 0xA5);
    }
}

/* Each part lies at another misalignment. */
static size_t fill_parts(const struct am__reduction *reduction, size_t bytes)
{
    size_t count = bytes / am_dtype_size(reduction->dtype);
    for (int part = 0; part < reduction->parts; part++) {
        unsigned char *data = pool + part * ((bytes + 1) | 1);
        oracle_fill(data, count, reduction->dtype, 1000 * reduction->parts + part);
        inputs[part] = data;
    }
    return count;
}

static void check_blocks_and_tail(const struct am__reduction *reduction)
{
    size_t count = fill_parts(reduction, reduction->parts <= 9 ? 2399 : 623);
    check_sets(reduction, count, 1 + (5 * reduction->parts + 8 * reduction->op) % 64);
}

TEST(any_number_of_parts)
{
    const int part_counts[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 23, 64, 101};
    for (size_t i = 0; i < sizeof part_counts / sizeof *part_counts; i++)
        for_each_kernel(part_counts[i], check_blocks_and_tail);
}

/* Inputs may overlap each other, so the parts are windows on one buffer. */
static void check_windows(const struct am__reduction *reduction)
{
    size_t width = am_dtype_size(reduction->dtype);
    oracle_fill(pool, reduction->parts + 1, reduction->dtype, reduction->op);
    for (int part = 0; part < reduction->parts; part++)
        inputs[part] = pool + part * width;
    check_sets(reduction, 2, 64);
}

TEST(the_most_parts)
{
    for_each_kernel(MOST_PARTS, check_windows);
}

/* Nearly equal parts at the ends of the range give the largest sums and the closest quotients. */
TEST(integer_means_of_extremes)
{
    const int part_counts[] = {3, 49, MOST_PARTS - 1, MOST_PARTS};
    for (am_dtype dtype = AM_I8; dtype <= AM_U64; dtype++) {
        size_t width = am_dtype_size(dtype), count = 0;
        uint64_t top = (uint64_t)1 << (8 * width - 1), edges[] = {0, -1, top, top - 1};
        for (int edge = 0; edge < 4; edge++)
            for (int step = -1; step <= 1; step++, count++) {
                memcpy(pool + count * width, &edges[edge], width);
                memcpy(pool + ROOM + count * width, &(uint64_t){edges[edge] + step}, width);
            }
        for (size_t i = 0; i < sizeof part_counts / sizeof *part_counts; i++) {
            for (int part = 0; part < part_counts[i]; part++)
                inputs[part] = part == 1 ? pool + ROOM : pool;
            check_sets(&(struct am__reduction){dtype, AM_MEAN, part_counts[i], .factors = NULL},
                       count, 64);
        }
    }
}

static void check_in_place(const struct am__reduction *reduction)
{
    const size_t sizes[] = {3, 7, 13, 27, 56, 2399};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t count = fill_parts(reduction, sizes[i]);
        ask_oracle(reduction, count);
        for (int part = 0; part < reduction->parts; part++) {
            const void *original = inputs[part];
            inputs[part] = result + 8;
            for (int set = 0; use_set(set); set++) {
                memcpy(result + 8, original, sizes[i]);
                am__reduce(reduction, inputs, result + 8, count);
                compare(reduction, result + 8, count);
            }
            inputs[part] = original;
        }
    }
}

TEST(in_place_on_any_part)
{
    for (int parts = 1; parts <= 3; parts++)
        for_each_kernel(parts, check_in_place);
}

/* Every length, against the start and then the end of pages whose neighbours are unreadable. */
static void check_between_guards(const struct am__reduction *reduction)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), width = am_dtype_size(reduction->dtype);
    size_t bytes = (2 * reduction->parts + 3) * page, most = fill_parts(reduction, 328);
    unsigned char *pages = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    for (int part = 0; part <= reduction->parts; part++)
        assert_int_equal(mprotect(pages + (2 * part + 1) * page, page, PROT_READ | PROT_WRITE), 0);
    ask_oracle(reduction, most);
    for (int set = 0; use_set(set); set++)
        for (size_t round = 0; round <= 2 * most + 1; round++) {
            size_t count = round / 2;
            unsigned char *out = pages + page + (round % 2 ? page - count * width : 0);
            const void *guarded[3];
            for (int part = 0; part < reduction->parts; part++)
                guarded[part] = memcpy(out + 2 * (part + 1) * page, inputs[part], count * width);
            memset(out, 0xA5, count * width);
            am__reduce(reduction, guarded, out, count);
            compare(reduction, out, count);
        }
    munmap(pages, bytes);
}

TEST(no_byte_outside_the_buffers_is_touched)
{
    for_each_kernel(2, check_between_guards);
    for_each_kernel(3, check_between_guards);
}

static void check_hostile_modes(const struct am__reduction *reduction)
{
    const size_t counts[] = {fill_parts(reduction, 4000), 16, 2};
    size_t width = am_dtype_size(reduction->dtype);
    for (int part = 0; part < reduction->parts; part++) /* a column of subnormals */
        memcpy((void *)inputs[part], &(uint64_t){1 + part}, width);
    ask_oracle(reduction, counts[0]);
    for (int set = 0; use_set(set); set++)
        for (size_t i = 0; i < 3 * (sizeof hostile_modes / sizeof *hostile_modes); i++) {
            memset(result, 0xA5, counts[i % 3] * width);
            set_float_mode(hostile_modes[i / 3]);
            uint64_t before = float_mode();
            am__reduce(reduction, inputs, result, counts[i % 3]);
            uint64_t after = float_mode();
            set_float_mode(DEFAULT_FLOAT_MODE);
            assert_int_equal(after, before);
            compare(reduction, result, counts[i % 3]);
        }
}

TEST(the_callers_float_mode_neither_matters_nor_changes)
{
    for_each_kernel(2, check_hostile_modes);
    for_each_kernel(3, check_hostile_modes);
}

static void check_all_byte_pairs(const struct am__reduction *reduction)
{
    if (am_dtype_size(reduction->dtype) == 1)
        check_sets(reduction, PATTERNS, 64);
}

TEST(every_pair_of_8_bit_elements)
{
    for (int i = 0; i < PATTERNS; i++) {
        pool[i] = (unsigned char)i;
        pool[ROOM + i] = (unsigned char)(i >> 8);
    }
    inputs[0] = pool;
    inputs[1] = pool + ROOM;
    for_each_kernel(2, check_all_byte_pairs);
}

/* The mean of neighbouring patterns is the tie between them; the factors land to either side. */
TEST(every_narrow_float_and_every_tie)
{
    const am_dtype dtypes[] = {AM_F16, AM_BF16, AM_F8_E4M3, AM_F8_E5M2};
    const double near_ties[][2] = {{0.5, 0.5}, {0.5 + 0x1p-22, 0.5}, {0.5, 0.5 - 0x1p-22}, {1, 0}};
    for (int i = 0; i < 4; i++) {
        size_t width = am_dtype_size(dtypes[i]), count = (size_t)1 << 8 * width;
        for (size_t pattern = 0; pattern <= count; pattern++)
            memcpy(pool + pattern * width, &pattern, width);
        inputs[0] = pool;
        inputs[1] = pool + width;
        for (int j = 0; j < 4; j++)
            check_sets(
                &(struct am__reduction){dtypes[i], AM_SCALED_SUM, 2, .factors = near_ties[j]},
                count, 64);
        for (am_op op = AM_SUM; op <= AM_MAX; op++)
            check_sets(&(struct am__reduction){dtypes[i], op, 2, .factors = NULL}, count, 64);
    }
}

int main(void)
{
    for (int set = 0; am__kernel_set_name(set); set++)
        print_message("kernel set: %s\n", am__kernel_set_name(set));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_parts),
        cmocka_unit_test(the_most_parts),
        cmocka_unit_test(integer_means_of_extremes),
        cmocka_unit_test(in_place_on_any_part),
        cmocka_unit_test(no_byte_outside_the_buffers_is_touched),
        cmocka_unit_test(the_callers_float_mode_neither_matters_nor_changes),
        cmocka_unit_test(every_pair_of_8_bit_elements),
        cmocka_unit_test(every_narrow_float_and_every_tie),
    };
    return cmocka_run_group_tests(tests, make_factors, NULL);
}
