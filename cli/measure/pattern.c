#include "measure/pattern.h"

#include <math.h>
#include <string.h>

#include "measure/backend.h"

static const struct float_format {
    int exponent_bits;
    int fraction_bits;
} float_formats[AM_BOOL + 1] = {
    [AM_F16] = {5, 10},  [AM_BF16] = {8, 7},    [AM_F32] = {8, 23},
    [AM_F64] = {11, 52}, [AM_F8_E4M3] = {4, 3}, [AM_F8_E5M2] = {5, 2},
};

static bool is_float(am_dtype dtype)
{
    return float_formats[dtype].exponent_bits != 0;
}

/* Rounds to nearest even. Only e4m3 can overflow on this data, and it has NaN for infinity. */
static uint64_t float_bits(double value, am_dtype dtype)
{
    enum { E4M3_NAN = 0x7F };
    struct float_format format = float_formats[dtype];
    int least_exponent = 2 - (1 << format.exponent_bits) / 2;
    int exponent = (int)fmax(logb(value), least_exponent);
    /* The leading 1, and any carry from rounding, add into the exponent field. */
    uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << format.fraction_bits) +
                         (uint64_t)nearbyint(ldexp(fabs(value), format.fraction_bits - exponent));
    if (dtype == AM_F8_E4M3 && magnitude >= E4M3_NAN)
        return E4M3_NAN;
    return (uint64_t)(value < 0) << (format.exponent_bits + format.fraction_bits) | magnitude;
}

static uint64_t quotient_bits(int64_t value, int divisor, am_dtype dtype)
{
    if (dtype == AM_F64)
        return float_bits((double)value / divisor, dtype);
    if (is_float(dtype))
        return float_bits((float)value / (float)divisor, dtype);
    return dtype == AM_BOOL ? value != 0 : (uint64_t)(value / divisor);
}

static uint64_t scramble(uint64_t seed)
{
    for (int round = 0; round < 3; round++)
        seed = (seed ^ seed >> 29) * 0x9E3779B97F4A7C15;
    return seed >> 32;
}

static int64_t element(const struct recipe *recipe, int rank, size_t index)
{
    uint64_t noise = scramble((uint64_t)(rank + 1) * PERIOD + index);
    if (recipe->dtype == AM_BOOL)
        return (int64_t)(noise & 1);
    if (!is_float(recipe->dtype))
        return (int64_t)(noise & 127) | (recipe->op == AM_PROD); /* even factors would wrap to 0 */
    /* In a product one rank alone has a magnitude, which keeps it in every type's range. */
    bool sign_only = recipe->op == AM_PROD && index % (size_t)recipe->ranks != (size_t)rank;
    int64_t magnitude = sign_only ? 1 : 1 + (int64_t)(noise & 7);
    return noise & 8 ? -magnitude : magnitude;
}

static int64_t combine(am_op op, int64_t left, int64_t right)
{
    switch (op) {
    case AM_PROD:
        return (int64_t)((uint64_t)left * (uint64_t)right);
    case AM_MIN:
    case AM_MINIMUM:
        return left < right ? left : right;
    case AM_MAX:
    case AM_MAXIMUM:
        return left > right ? left : right;
    case AM_AND:
        return left & right;
    case AM_OR:
        return left | right;
    case AM_XOR:
        return left ^ right;
    default:
        return left + right;
    }
}

static int64_t operand(const struct recipe *recipe, int rank, size_t index)
{
    return element(recipe, rank, index) * (recipe->op == AM_SCALED_SUM ? scale_factor(rank) : 1);
}

/* Takes the low bytes of `bits`: every supported CPU is little-endian. */
static void store(struct pattern *pattern, size_t index, size_t width, uint64_t bits)
{
    memcpy(pattern->bytes + index * width, &bits, width);
    memcpy(pattern->bytes + index * width + PERIOD, &bits, width);
}

void pattern_of_rank(struct pattern *pattern, const struct recipe *recipe, int rank)
{
    size_t width = am_dtype_size(recipe->dtype);
    for (size_t index = 0; index * width < PERIOD; index++)
        store(pattern, index, width, quotient_bits(element(recipe, rank, index), 1, recipe->dtype));
}

void pattern_of_reduction(struct pattern *pattern, const struct recipe *recipe)
{
    size_t width = am_dtype_size(recipe->dtype);
    int divisor = recipe->op == AM_MEAN ? recipe->ranks : 1;
    for (size_t index = 0; index * width < PERIOD; index++) {
        int64_t result = operand(recipe, 0, index);
        for (int rank = 1; rank < recipe->ranks; rank++)
            result = combine(recipe->op, result, operand(recipe, rank, index));
        store(pattern, index, width, quotient_bits(result, divisor, recipe->dtype));
    }
}

void pattern_write(const struct pattern *pattern, size_t phase, char *buffer, size_t bytes)
{
    /* Not memcpy, which GCC would inline for a bounded length as a much slower `rep movs`. */
    for (; bytes > PERIOD; bytes -= PERIOD, buffer += PERIOD)
        memmove(buffer, pattern->bytes + phase, PERIOD);
    if (bytes)
        memmove(buffer, pattern->bytes + phase, bytes);
}

size_t pattern_compare(const struct pattern *pattern, size_t phase, const char *buffer,
                       size_t bytes)
{
    const unsigned char *expected = pattern->bytes + phase;
    for (size_t done = 0; done < bytes; done += PERIOD) {
        if (memcmp(buffer + done, expected, bytes - done < PERIOD ? bytes - done : PERIOD) == 0)
            continue;
        while ((unsigned char)buffer[done] == *expected++)
            done++;
        return done;
    }
    return bytes;
}
