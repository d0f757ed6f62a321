#include "oracle.h"

#include <math.h>
#include <string.h>

struct type {
    size_t bytes;
    int exponent_bits; /* 0 unless a float */
    int mantissa_bits;
    int spread; /* of ordinary exponents in oracle_fill, to either side of 1 */
    uint64_t nan;
    bool no_infinity;
    bool is_signed;
};

static const struct type types[] = {
    [AM_F16] = {2, 5, 10, .spread = 7, .nan = 0x7E00},
    [AM_BF16] = {2, 8, 7, .spread = 12, .nan = 0x7FC0},
    [AM_F32] = {4, 8, 23, .spread = 12, .nan = 0x7FC00000},
    [AM_F64] = {8, 11, 52, .spread = 24, .nan = 0x7FF8000000000000},
    [AM_F8_E4M3] = {1, 4, 3, .spread = 4, .nan = 0x7F, .no_infinity = true},
    [AM_F8_E5M2] = {1, 5, 2, .spread = 8, .nan = 0x7E},
    [AM_I8] = {1, .is_signed = true},
    [AM_I16] = {2, .is_signed = true},
    [AM_I32] = {4, .is_signed = true},
    [AM_I64] = {8, .is_signed = true},
    [AM_U8] = {.bytes = 1},
    [AM_U16] = {.bytes = 2},
    [AM_U32] = {.bytes = 4},
    [AM_U64] = {.bytes = 8},
    [AM_BOOL] = {.bytes = 1},
};

/* One element of every part. */
struct column {
    const void *const *inputs;
    const double *factors;
    int parts;
    size_t index;
    am_dtype dtype;
    am_op op;
};

static uint64_t ones(int bits)
{
    return ((uint64_t)1 << bits) - 1;
}

static uint64_t sign_bit(const struct type *type)
{
    return (uint64_t)1 << (8 * type->bytes - 1);
}

static int bias(const struct type *type)
{
    return (int)ones(type->exponent_bits - 1);
}

static uint64_t infinity_bits(const struct type *type)
{
    return type->no_infinity ? type->nan : ones(type->exponent_bits) << type->mantissa_bits;
}

static uint64_t bits_of_part(const struct column *column, int part)
{
    size_t bytes = types[column->dtype].bytes;
    uint64_t bits = 0;
    memcpy(&bits, (const char *)column->inputs[part] + column->index * bytes, bytes);
    return bits;
}

static double decode(const struct type *type, uint64_t bits)
{
    double sign = bits & sign_bit(type) ? -1 : 1;
    uint64_t magnitude = bits & (sign_bit(type) - 1);
    if (magnitude >= infinity_bits(type))
        return magnitude > infinity_bits(type) || type->no_infinity ? NAN : sign * INFINITY;
    int exponent = (int)(magnitude >> type->mantissa_bits);
    uint64_t digits = magnitude & ones(type->mantissa_bits);
    if (exponent)
        digits += (uint64_t)1 << type->mantissa_bits;
    return sign *
           ldexp((double)digits, (exponent ? exponent : 1) - bias(type) - type->mantissa_bits);
}

static uint64_t encode(const struct type *type, double value)
{
    if (isnan(value))
        return type->nan;
    uint64_t magnitude = isinf(value) ? infinity_bits(type) : 0;
    if (isfinite(value) && value != 0) {
        int least = 1 - bias(type);
        int exponent = ilogb(value) > least ? ilogb(value) : least;
        double digits = rint(ldexp(fabs(value), type->mantissa_bits - exponent));
        magnitude = ((uint64_t)(exponent - least) << type->mantissa_bits) + (uint64_t)digits;
    }
    if (magnitude >= infinity_bits(type))
        magnitude = infinity_bits(type);
    return magnitude == type->nan || !signbit(value) ? magnitude : magnitude | sign_bit(type);
}

/* A double has over twice a float's digits, so rounding its +, * or / again is still correct. */
static double rounded(const struct column *column, double value)
{
    return column->dtype == AM_F64 ? value : (float)value;
}

static int power_of_two_from(int least)
{
    int power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static double float_leaf(const struct column *column, int part)
{
    double value = decode(&types[column->dtype], bits_of_part(column, part));
    if (column->op == AM_MEAN)
        return rounded(column, value / power_of_two_from(column->parts));
    if (column->op == AM_SCALED_SUM)
        return rounded(column, value * rounded(column, column->factors[part]));
    return value;
}

static double float_extreme(double a, double b, bool least)
{
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    bool a_is_less = a == b ? signbit(a) : a < b;
    return a_is_less == least ? a : b;
}

/* Pairing neighbours level by level leaves the largest complete tree on the root's left. */
static double float_tree(const struct column *column, int first, int parts) /* NOLINT(misc-no-*) */
{
    if (parts == 1)
        return float_leaf(column, first);
    int left = power_of_two_from(parts) / 2;
    double a = float_tree(column, first, left);
    double b = float_tree(column, first + left, parts - left);
    if (column->op == AM_MIN || column->op == AM_MAX)
        return float_extreme(a, b, column->op == AM_MIN);
    if (column->op == AM_MINIMUM || column->op == AM_MAXIMUM)
        return isnan(a) || isnan(b) ? NAN : float_extreme(a, b, column->op == AM_MINIMUM);
    return rounded(column, column->op == AM_PROD ? a * b : a + b);
}

static uint64_t reduce_floats(const struct column *column)
{
    double value = float_tree(column, 0, column->parts);
    if (column->op == AM_MEAN)
        value = rounded(column, value / ((double)column->parts / power_of_two_from(column->parts)));
    return encode(&types[column->dtype], value);
}

static __int128 integer_leaf(const struct column *column, int part)
{
    const struct type *type = &types[column->dtype];
    __int128 value = bits_of_part(column, part);
    if (column->dtype == AM_BOOL)
        return value != 0;
    return type->is_signed && value >= sign_bit(type) ? value - 2 * (__int128)sign_bit(type)
                                                      : value;
}

static __int128 integer_step(am_op op, __int128 a, __int128 b)
{
    switch (op) {
    case AM_PROD:
        return (uint64_t)a * (uint64_t)b;
    case AM_MIN:
    case AM_MINIMUM:
        return a < b ? a : b;
    case AM_MAX:
    case AM_MAXIMUM:
        return a > b ? a : b;
    case AM_AND:
        return a & b;
    case AM_OR:
        return a | b;
    case AM_XOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static uint64_t reduce_integers(const struct column *column)
{
    __int128 value = integer_leaf(column, 0);
    for (int part = 1; part < column->parts; part++)
        value = integer_step(column->op, value, integer_leaf(column, part));
    if (column->dtype == AM_BOOL)
        return value != 0;
    return (uint64_t)(column->op == AM_MEAN ? value / column->parts : value);
}

bool oracle_defined(am_dtype dtype, am_op op)
{
    if (dtype < AM_F16 || dtype > AM_BOOL)
        return false;
    bool is_float = types[dtype].exponent_bits != 0;
    switch (op) {
    case AM_SUM:
    case AM_PROD:
    case AM_MIN:
    case AM_MINIMUM:
    case AM_MAX:
    case AM_MAXIMUM:
        return true;
    case AM_MEAN:
        return dtype != AM_BOOL;
    case AM_AND:
    case AM_OR:
    case AM_XOR:
        return !is_float;
    case AM_SCALED_SUM:
        return is_float;
    default:
        return false;
    }
}

void oracle_reduce(const void *const *inputs, const double *factors, int parts, void *out,
                   size_t count, am_dtype dtype, am_op op)
{
    const struct type *type = &types[dtype];
    for (size_t index = 0; index < count; index++) {
        struct column column = {inputs, factors, parts, index, dtype, op};
        uint64_t bits = bits_of_part(&column, 0);
        if (parts > 1 || op == AM_SCALED_SUM)
            bits = type->exponent_bits ? reduce_floats(&column) : reduce_integers(&column);
        memcpy((char *)out + index * type->bytes, &bits, type->bytes);
    }
}

void oracle_identity(void *element, am_dtype dtype, am_op op)
{
    const struct type *type = &types[dtype];
    bool is_min = op == AM_MIN || op == AM_MINIMUM, is_max = op == AM_MAX || op == AM_MAXIMUM;
    uint64_t bits = op == AM_PROD;
    if (type->exponent_bits && (is_min || is_max))
        bits = (infinity_bits(type) - type->no_infinity) | (is_max ? sign_bit(type) : 0);
    else if (type->exponent_bits)
        bits = encode(type, (double)bits);
    else if (type->is_signed && (is_min || is_max))
        bits = sign_bit(type) - is_min;
    else if (is_min || op == AM_AND)
        bits = dtype == AM_BOOL ? 1 : UINT64_MAX;
    memcpy(element, &bits, type->bytes);
}

double oracle_value(const void *data, size_t index, am_dtype dtype)
{
    struct column column = {&data, .index = index, .dtype = dtype};
    return types[dtype].exponent_bits ? decode(&types[dtype], bits_of_part(&column, 0))
                                      : (double)integer_leaf(&column, 0);
}

void oracle_convert(am_dtype to_type, void *to, am_dtype from_type, const void *from, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        struct column column = {&from, .index = index, .dtype = from_type};
        uint64_t bits = bits_of_part(&column, 0);
        if (to_type != from_type)
            bits = encode(&types[to_type], decode(&types[from_type], bits));
        memcpy((char *)to + index * types[to_type].bytes, &bits, types[to_type].bytes);
    }
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/* The special cases are rare, so that most sums of many parts are still finite. */
static uint64_t random_float(const struct type *type, uint64_t bits, uint64_t choice)
{
    uint64_t sign = bits & sign_bit(type), mantissa = bits & ones(type->mantissa_bits);
    switch (choice % 256) {
    case 0:
        return sign | infinity_bits(type) | mantissa | 1;
    case 1:
        return sign | infinity_bits(type);
    case 2:
        return sign | (infinity_bits(type) - 1);
    case 3:
        return bits;
    case 4 ... 7:
        return sign;
    case 8 ... 11:
        return sign | mantissa;
    default: {
        uint64_t exponent = bias(type) - type->spread + choice / 256 % (2 * type->spread + 1);
        return sign | exponent << type->mantissa_bits | mantissa;
    }
    }
}

/* Mostly odd, so that a product of many parts is not always zero. */
static uint64_t random_integer(const struct type *type, uint64_t bits, uint64_t choice)
{
    const uint64_t edges[] = {0, 1, UINT64_MAX, sign_bit(type), sign_bit(type) - 1};
    choice %= 48;
    return choice < 5 ? edges[choice] : bits | (choice >= 24);
}

static uint64_t random_element(am_dtype dtype, uint64_t *state)
{
    uint64_t bits = next_random(state), choice = next_random(state);
    if (dtype == AM_BOOL)
        return choice % 8 < 3 ? 0 : choice % 8 < 6 ? bits : 1;
    const struct type *type = &types[dtype];
    return type->exponent_bits ? random_float(type, bits, choice)
                               : random_integer(type, bits, choice);
}

void oracle_fill(void *data, size_t count, am_dtype dtype, uint64_t seed)
{
    uint64_t state = next_random(&seed);
    for (size_t index = 0; index < count; index++) {
        uint64_t bits = random_element(dtype, &state);
        memcpy((char *)data + index * types[dtype].bytes, &bits, types[dtype].bytes);
    }
}
