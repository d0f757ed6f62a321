/* Carrying, merging and rounding. All of it is integer arithmetic, which no floating-point mode
 * affects. */
#include "reduce/superaccumulator.h"

#include <string.h>

enum { MOST_UNCARRIED = 4096, COUNT_BITS = 64 };

struct float_format {
    int width, precision; /* in bits; the precision includes the hidden one */
    int least, limit;     /* exponents: of the least subnormal, and of the first that overflows */
};

static struct float_format format_of(am_dtype dtype)
{
    return dtype == AM_F64 ? (struct float_format){64, 53, -1074, 1024}
                           : (struct float_format){32, 24, -149, 128};
}

struct window {
    int first, count;
};

static struct window window_of(struct am__exact_form form)
{
    struct float_format format = format_of(form.dtype);
    int factors = form.is_dot ? 2 : 1;
    int first = (factors * format.least - AM__LEAST_EXPONENT) / AM__DIGIT_BITS;
    int last = (factors * format.limit + COUNT_BITS - AM__LEAST_EXPONENT) / AM__DIGIT_BITS;
    return (struct window){first, last + 1 - first};
}

/* Leaves digits of either sign, so that a negative sum does not spread to the highest digit. */
void am__carry(struct am__superaccumulator *sum)
{
    int64_t carry = 0;
    for (int i = 0; i < AM__DIGITS; i++) {
        int64_t value = sum->digits[i] + carry;
        sum->digits[i] = (int32_t)value;
        carry = (value - sum->digits[i]) >> AM__DIGIT_BITS;
    }
    sum->uncarried = 0;
}

void am__count_terms(struct am__superaccumulator *sum, size_t terms)
{
    if ((sum->uncarried += terms) > MOST_UNCARRIED)
        am__carry(sum);
}

void am__merge_atomically(struct am__superaccumulator *sum, const struct am__superaccumulator *part)
{
    for (int kind = 0; kind < AM__TERM_KINDS; kind++)
        if (part->seen[kind])
            __atomic_store_n(&sum->seen[kind], 1, __ATOMIC_RELAXED);
    for (int i = 0; i < AM__DIGITS; i++)
        if (part->digits[i])
            __atomic_fetch_add(&sum->digits[i], part->digits[i], __ATOMIC_RELAXED);
}

size_t am__pack_sum(const struct am__superaccumulator *sum, struct am__exact_form form,
                    int64_t *words)
{
    struct window window = window_of(form);
    memcpy(words, sum->seen, sizeof sum->seen);
    memcpy(words + AM__TERM_KINDS, sum->digits + window.first,
           (size_t)window.count * sizeof *words);
    return AM__TERM_KINDS + (size_t)window.count;
}

/* Most digits are zero, so this looks at four at a time. */
static struct window nonzero_digits(const int64_t *digits, int count)
{
    int first = 0, end = count;
    while (end >= 4 && !(digits[end - 1] | digits[end - 2] | digits[end - 3] | digits[end - 4]))
        end -= 4;
    while (first + 4 <= end &&
           !(digits[first] | digits[first + 1] | digits[first + 2] | digits[first + 3]))
        first += 4;
    return (struct window){first, end - first};
}

/* Multiplies by the sign, and leaves each digit from 0 to 2^32 - 1. Returns the carry out. */
static int64_t normalise(int64_t *digits, int count, int64_t sign)
{
    int64_t carry = 0;
    for (int i = 0; i < count; i++) {
        carry += sign * digits[i];
        digits[i] = (uint32_t)carry;
        carry >>= AM__DIGIT_BITS;
    }
    return carry;
}

/* About bits * 2^exponent. The highest bit is set unless all are zero, and the lowest stands for
 * all that were cut off. */
struct leading_bits {
    am__uint128 bits;
    int exponent;
    bool negative;
};

static struct leading_bits leading_bits_of(int64_t *digits, int count, int exponent)
{
    int64_t top = normalise(digits, count, 1);
    struct leading_bits leading = {.negative = top < 0};
    leading.bits = (uint64_t)(leading.negative ? normalise(digits, count, -1) - top : top);
    while (count > 0 && !(leading.bits >> 96))
        leading.bits = leading.bits << AM__DIGIT_BITS | (uint64_t)digits[--count];
    if (!leading.bits)
        return leading;
    uint64_t high = (uint64_t)(leading.bits >> 64);
    int zeros = high ? __builtin_clzll(high) : 64 + __builtin_clzll((uint64_t)leading.bits);
    leading.bits <<= zeros;
    leading.exponent = exponent + count * AM__DIGIT_BITS - zeros;
    while (count > 0)
        leading.bits |= digits[--count] != 0;
    return leading;
}

static uint64_t infinity_of(struct float_format format)
{
    return (uint64_t)(2 * format.limit - 1) << (format.precision - 1);
}

static uint64_t round_magnitude(struct leading_bits leading, struct float_format format)
{
    int limit = leading.exponent + 128; /* the value is below 2^limit */
    if (limit > format.limit)
        return infinity_of(format);
    if (limit < format.least)
        return 0;
    int unit = limit - format.precision > format.least ? limit - format.precision : format.least;
    int kept = limit - unit;
    uint64_t mantissa = (uint64_t)(leading.bits >> 1 >> (127 - kept));
    am__uint128 rest = leading.bits << kept, half = (am__uint128)1 << 127;
    mantissa += rest > half || (rest == half && (mantissa & 1));
    /* The hidden bit, and a carry out of the mantissa, each add one to the exponent's field. */
    return ((uint64_t)(unit - format.least) << (format.precision - 1)) + mantissa;
}

static uint64_t rounded_bits(int64_t *words, struct am__exact_form form)
{
    struct float_format format = format_of(form.dtype);
    uint64_t sign = UINT64_C(1) << (format.width - 1);
    if (words[AM__PLUS_INFINITY] && words[AM__MINUS_INFINITY])
        return infinity_of(format) | UINT64_C(1) << (format.precision - 2);
    if (words[AM__PLUS_INFINITY] || words[AM__MINUS_INFINITY])
        return infinity_of(format) | (words[AM__MINUS_INFINITY] ? sign : 0);

    int64_t *digits = words + AM__TERM_KINDS;
    struct window window = window_of(form), used = nonzero_digits(digits, window.count);
    struct leading_bits leading =
        leading_bits_of(digits + used.first, used.count,
                        AM__LEAST_EXPONENT + (window.first + used.first) * AM__DIGIT_BITS);
    if (!leading.bits)
        return words[AM__MINUS_ZERO] && !words[AM__NOT_MINUS_ZERO] ? sign : 0;
    return round_magnitude(leading, format) | (leading.negative ? sign : 0);
}

void am__round_packed_sum(int64_t *words, struct am__exact_form form, void *out)
{
    uint64_t bits = rounded_bits(words, form);
    if (form.dtype == AM_F64)
        memcpy(out, &bits, sizeof bits);
    else
        memcpy(out, &(uint32_t){(uint32_t)bits}, sizeof(uint32_t));
}
