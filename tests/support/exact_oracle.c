#include "support/exact_oracle.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/check.h"

enum { ONE = 2304, LIMBS = 144 }; /* bit ONE stands for 1 */

struct natural {
    uint32_t limbs[LIMBS];
};

struct limits {
    int precision, least, limit; /* as exponents: the least subnormal, and the first overflow */
};

static struct limits limits_of(am_dtype dtype)
{
    return dtype == AM_F64 ? (struct limits){DBL_MANT_DIG, DBL_MIN_EXP - DBL_MANT_DIG, DBL_MAX_EXP}
                           : (struct limits){FLT_MANT_DIG, FLT_MIN_EXP - FLT_MANT_DIG, FLT_MAX_EXP};
}

static double element(am_dtype dtype, const char *array, size_t index)
{
    if (!array)
        return 1;
    return dtype == AM_F64 ? ((const double *)array)[index] : ((const float *)array)[index];
}

static void add_at_limb(struct natural *sum, uint64_t value, int limb)
{
    for (; value; value >>= 32, limb++)
        sum->limbs[limb] = (uint32_t)(value += sum->limbs[limb]);
}

static void add_at_bit(struct natural *sum, uint64_t value, int bit)
{
    add_at_limb(sum, (value & UINT32_MAX) << bit % 32, bit / 32);
    add_at_limb(sum, (value >> 32) << bit % 32, bit / 32 + 1);
}

static void add_product(struct natural *sum, double x, double y)
{
    int x_exponent, y_exponent;
    uint64_t m = (uint64_t)(frexp(fabs(x), &x_exponent) * 0x1p53);
    uint64_t n = (uint64_t)(frexp(fabs(y), &y_exponent) * 0x1p53);
    for (int i = 0; i < 64; i += 32)
        for (int j = 0; j < 64; j += 32)
            add_at_bit(sum, (m >> i & UINT32_MAX) * (n >> j & UINT32_MAX),
                       ONE + x_exponent + y_exponent - 106 + i + j);
}

/* Returns whether it borrowed. */
static bool subtract(struct natural *result, const struct natural *from, const struct natural *what)
{
    bool borrow = false;
    for (int i = 0; i < LIMBS; i++) {
        int64_t limb = (int64_t)from->limbs[i] - what->limbs[i] - borrow;
        result->limbs[i] = (uint32_t)limb;
        borrow = limb < 0;
    }
    return borrow;
}

static bool bit_of(const struct natural *number, int bit)
{
    return number->limbs[bit / 32] >> bit % 32 & 1;
}

static int length_of(const struct natural *number)
{
    int length = 32 * LIMBS;
    while (length > 0 && !bit_of(number, length - 1))
        length -= number->limbs[(length - 1) / 32] ? 1 : 32;
    return length;
}

/* To the type's precision, so that converting the result to the type can only overflow. */
static double nearest(const struct natural *number, struct limits limits)
{
    int length = length_of(number), unit = length - limits.precision;
    unit = unit > ONE + limits.least ? unit : ONE + limits.least;
    uint64_t kept = 0;
    for (int bit = length - 1; bit >= unit; bit--)
        kept = 2 * kept + bit_of(number, bit);
    bool rounds_up = bit_of(number, unit - 1) && kept % 2;
    for (int bit = unit - 2; bit >= 0 && bit_of(number, unit - 1) && !rounds_up; bit--)
        rounds_up = bit_of(number, bit);
    return ldexp((double)(kept + rounds_up), unit - ONE);
}

static double sum_of(const struct terms *terms)
{
    struct natural by_sign[2] = {0}, difference;
    double infinite = 0;
    bool all_negative = terms->count > 0;
    for (size_t i = 0; i < terms->count; i++) {
        double x = element(terms->dtype, terms->a, i), y = element(terms->dtype, terms->b, i);
        bool negative = !signbit(x) != !signbit(y);
        all_negative &= negative;
        if (isfinite(x) && isfinite(y))
            add_product(&by_sign[negative], x, y);
        else
            infinite += x * y;
    }
    if (!isfinite(infinite))
        return infinite;
    bool negative = subtract(&difference, &by_sign[0], &by_sign[1]);
    if (negative)
        subtract(&difference, &by_sign[1], &by_sign[0]);
    return (negative || all_negative ? -1 : 1) * nearest(&difference, limits_of(terms->dtype));
}

uint64_t exact_oracle(const struct terms *terms)
{
    double sum = sum_of(terms);
    if (isnan(sum))
        return terms->dtype == AM_F64 ? 0x7FF8000000000000 : 0x7FC00000;
    uint64_t bits = 0;
    if (terms->dtype == AM_F64)
        memcpy(&bits, &sum, sizeof sum);
    else
        memcpy(&bits, &(float){(float)sum}, sizeof(float));
    return bits;
}

static char *converted(am_dtype dtype, const double *values, size_t count)
{
    void *array = allocate(count * am_dtype_size(dtype) + 1);
    for (size_t i = 0; i < count; i++) {
        if (dtype == AM_F64)
            ((double *)array)[i] = values[i];
        else
            ((float *)array)[i] = (float)values[i];
    }
    return array;
}

struct terms given_terms(am_dtype dtype, const double *a, const double *b, size_t count)
{
    return (struct terms){dtype, count, converted(dtype, a, count),
                          b ? converted(dtype, b, count) : NULL};
}

void free_terms(struct terms *terms)
{
    free(terms->a);
    free(terms->b);
}

static double random_sign(struct rng *rng)
{
    return one_in(rng, 2) ? 1 : -1;
}

/* Exponents lie in a range of any width, which often touches an end of the type's. */
static void fill_range(struct rng *rng, struct limits limits, double *values, size_t count)
{
    int whole = limits.limit - limits.least;
    int width = 1 + random_below(rng, 1 + (whole - 1) / (1 << random_below(rng, 9)));
    int starts[] = {limits.least + random_below(rng, whole - width + 1), limits.least,
                    limits.limit - width, -width / 2 > limits.least ? -width / 2 : limits.least};
    int start = starts[random_below(rng, COUNT(starts))];
    double sign = one_in(rng, 4) ? random_sign(rng) : 0, ulp = ldexp(1, 1 - limits.precision);
    bool is_extreme = one_in(rng, 4), is_sparse = one_in(rng, 4);
    for (size_t i = 0; i < count; i++) {
        double fraction = is_extreme ? (one_in(rng, 8) ? 0 : 1 - ulp)
                                     : (double)(random_bits(rng) >> (65 - limits.precision)) * ulp;
        int exponent = start + random_below(rng, width);
        values[i] = (sign ? sign : random_sign(rng)) *
                    (is_sparse && one_in(rng, 2)
                         ? 0
                         : ldexp(1 + fraction, exponent < limits.limit ? exponent : 0));
    }
}

static void set_term(double *a, double *b, size_t index, double x, double y)
{
    a[index] = x;
    b[index] = y;
}

/* All but the first few terms cancel in pairs. Those few may be a number, half of its last place,
 * and something much smaller or zero. */
static void make_cancel(struct rng *rng, struct limits limits, double *a, double *b, size_t count)
{
    size_t kept = count % 2 + (count >= 2 && !one_in(rng, 8) ? 2 : 0), pairs = (count - kept) / 2;
    for (size_t i = kept; i < kept + pairs; i++)
        set_term(a, b, i + pairs, -a[i], b[i]);
    if (kept < 2 || !a[0] || one_in(rng, 2))
        return;
    int half = ilogb(a[0]) - limits.precision;
    b[0] = 1;
    set_term(a, b, 1, ldexp(random_sign(rng), half), 1);
    if (kept == 3)
        set_term(a, b, 2, ldexp(random_sign(rng), half - 1 - random_below(rng, 200)), 1);
}

static void shuffle(struct rng *rng, double *a, double *b, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        size_t other = (size_t)random_below(rng, (int)i + 1);
        double x = a[i], y = b[i];
        set_term(a, b, i, a[other], b[other]);
        set_term(a, b, other, x, y);
    }
}

struct terms random_terms(struct rng *rng, size_t count)
{
    static const double specials[] = {INFINITY, -INFINITY, NAN, -NAN, INFINITY, 0};
    am_dtype dtype = one_in(rng, 3) ? AM_F32 : AM_F64;
    struct limits limits = limits_of(dtype);
    double *a = allocate((2 * count + 1) * sizeof *a), *b = a + count;
    /* In two stretches, so that the range changes along the way. */
    size_t first = one_in(rng, 2) ? count : (size_t)random_below(rng, (int)count + 1);
    fill_range(rng, limits, a, first);
    fill_range(rng, limits, a + first, count - first);
    fill_range(rng, limits, b, count);
    if (!one_in(rng, 3))
        make_cancel(rng, limits, a, b, count);
    if (one_in(rng, 2))
        shuffle(rng, a, b, count);
    for (size_t i = one_in(rng, 32) ? 0 : count; i < count; i++)
        set_term(a, b, i, -0.0, fabs(b[i]));
    for (bool more = count && one_in(rng, 10); more; more = one_in(rng, 2))
        a[random_below(rng, 2 * (int)count)] = specials[random_below(rng, COUNT(specials))];
    struct terms terms = given_terms(dtype, a, one_in(rng, 2) ? b : NULL, count);
    free(a);
    return terms;
}
