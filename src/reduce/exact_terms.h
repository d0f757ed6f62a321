/* For exact_kernels.c: terms taken one at a time, and those that are not finite or are -0. */
#pragma once

#include <string.h>

#include "reduce/superaccumulator.h"

#define SIGN (UINT64_C(1) << 63)
#define HIDDEN_BIT (UINT64_C(1) << 52)
#define INFINITE (UINT64_C(0x7FF) << 52)

enum { BIAS = 1023, LEAST_NORMAL = -1022, LEAST_SUBNORMAL = -1074, NOT_FINITE = 1024 };

static inline uint64_t bits_at(const void *array, size_t index)
{
    uint64_t bits;
    memcpy(&bits, (const char *)array + index * sizeof bits, sizeof bits);
    return bits;
}

static inline void deposit_signed(struct am__superaccumulator *sum, am__int128 value, int exponent)
{
    am__uint128 sign = (am__uint128)(value >> 127);
    am__deposit(sum, ((am__uint128)value ^ sign) - sign, value < 0, exponent);
}

static inline double double_at(am_dtype dtype, const char *array, size_t index)
{
    double wide;
    float narrow;
    if (dtype == AM_F64) {
        memcpy(&wide, array + index * sizeof wide, sizeof wide);
        return wide;
    }
    memcpy(&narrow, array + index * sizeof narrow, sizeof narrow);
    return narrow;
}

/* Stops at the first term that is not -0, which nearly always is the very first. */
static void note_minus_zeros(struct am__superaccumulator *sum, am_dtype dtype, const char *a,
                             const char *b, size_t count)
{
    for (size_t i = 0; i < count && !sum->seen[AM__NOT_MINUS_ZERO]; i++) {
        double x = double_at(dtype, a, i), y = b ? double_at(dtype, b, i) : 1;
        bool is_minus_zero = (x == 0 || y == 0) && (bits_at(&x, 0) ^ bits_at(&y, 0)) & SIGN;
        sum->seen[is_minus_zero ? AM__MINUS_ZERO : AM__NOT_MINUS_ZERO] = 1;
    }
}

static inline bool is_finite(uint64_t bits)
{
    return (bits & INFINITE) != INFINITE;
}

/* Once a term is infinite or NaN, the finite ones no longer count. */
static void note_infinities(struct am__superaccumulator *sum, const char *a, const char *b,
                            size_t count)
{
    int64_t *seen = sum->seen;
    for (size_t i = 0; i < count && !(seen[AM__PLUS_INFINITY] && seen[AM__MINUS_INFINITY]); i++) {
        if (is_finite(bits_at(a, i)) && (!b || is_finite(bits_at(b, i))))
            continue;
        double term = double_at(AM_F64, a, i) * (b ? double_at(AM_F64, b, i) : 1);
        seen[AM__PLUS_INFINITY] |= !(term < 0);
        seen[AM__MINUS_INFINITY] |= !(term > 0);
    }
}

static inline uint64_t mantissa_of(uint64_t bits)
{
    return (bits & (HIDDEN_BIT - 1)) | (bits & INFINITE ? HIDDEN_BIT : 0);
}

/* Of the mantissa's lowest bit. */
static inline int exponent_of(uint64_t bits)
{
    int field = (int)(bits >> 52 & 0x7FF);
    return LEAST_SUBNORMAL + field - (field != 0);
}

AM__ALWAYS_INLINE void deposit_each(struct am__superaccumulator *sum, const char *a, const char *b,
                                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t x = bits_at(a, i), y = b ? bits_at(b, i) : 0;
        if (AM__UNLIKELY(!is_finite(x) || !is_finite(y))) {
            note_infinities(sum, a, b, count);
            return;
        }
        if (b)
            am__deposit(sum, (am__uint128)mantissa_of(x) * mantissa_of(y), (x ^ y) & SIGN,
                        exponent_of(x) + exponent_of(y));
        else
            am__deposit(sum, mantissa_of(x), x & SIGN, exponent_of(x));
    }
}
