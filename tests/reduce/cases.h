/* Every type, operation and kernel set. */
#pragma once

#include "reduce/reduce.h"
#include "support/oracle.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { MOST_FACTORS = 65536 };

static double factors[MOST_FACTORS];

/* Each directed rounding; flushing results, and operands; every trap; on Arm, the alternative half
 * format. */
#ifdef __x86_64__
static const uint64_t hostile_modes[] = {0x3F80, 0x5F80, 0x7F80, 0x9F80, 0x1FC0, 0};
#else
static const uint64_t hostile_modes[] = {1 << 22, 2 << 22, 3 << 22, 0x3080000, 0x9F00, 1 << 26};
#endif

static inline int make_factors(void **state __attribute__((unused)))
{
    for (int part = 0; part < MOST_FACTORS; part++)
        factors[part] = (part % 3 ? 1 : -1) * (0.3 + part % 11 / 7.0);
    return 0;
}

static inline void for_each_kernel(int parts, void (*check)(const struct am__reduction *))
{
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL; dtype++)
        for (am_op op = AM_SUM; op <= AM_MAXIMUM; op++)
            if (oracle_defined(dtype, op))
                check(&(struct am__reduction){dtype, op, parts, .factors = factors});
}

static inline bool use_set(int index)
{
    return am__kernel_set_name(index) && am__use_kernel_set(am__kernel_set_name(index));
}
