/* A superaccumulator: a fixed-point number wide enough for any sum of 2^64 products of doubles.
 * Each digit stands for 32 bits but is held in a signed word of 64, so that additions need not
 * carry, and accumulators merge by adding their words. */
#pragma once

#include <stdint.h>

#include "allmesh/dtype.h"
#include "util/compiler.h"

__extension__ typedef __int128 am__int128;
__extension__ typedef unsigned __int128 am__uint128;

enum {
    AM__DIGIT_BITS = 32,
    AM__LEAST_EXPONENT = -2176, /* of digit 0: below the square of the least subnormal */
    AM__DIGITS = 136
};

/* What the digits cannot tell about the terms. A NaN counts as both infinities. */
enum am__term_kind {
    AM__PLUS_INFINITY,
    AM__MINUS_INFINITY,
    AM__MINUS_ZERO,
    AM__NOT_MINUS_ZERO,
    AM__TERM_KINDS
};

struct am__superaccumulator {
    int64_t seen[AM__TERM_KINDS]; /* 0 or 1 */
    int64_t digits[AM__DIGITS];
    size_t uncarried; /* terms since the last carry */
};

/* What is summed: elements, or the products of pairs. */
struct am__exact_form {
    am_dtype dtype; /* AM_F32 or AM_F64 */
    bool is_dot;
};

/* Adds or subtracts magnitude * 2^exponent. No digit above the magnitude's highest bit changes. */
static inline void am__deposit(struct am__superaccumulator *sum, am__uint128 magnitude,
                               bool negative, int exponent)
{
    unsigned place = (unsigned)(exponent - AM__LEAST_EXPONENT), shift = place % AM__DIGIT_BITS;
    int64_t *digits = sum->digits + place / AM__DIGIT_BITS, sign = -(int64_t)negative;
    uint64_t low = (uint64_t)magnitude, high = (uint64_t)(magnitude >> 64);
    uint64_t first = low << shift, second = high << shift | low >> 1 >> (63 - shift);
    digits[0] += ((int64_t)(uint32_t)first ^ sign) - sign;
    digits[1] += ((int64_t)(first >> 32) ^ sign) - sign;
    digits[2] += ((int64_t)(uint32_t)second ^ sign) - sign;
    if (__builtin_constant_p(high) && high == 0)
        return;
    digits[3] += ((int64_t)(second >> 32) ^ sign) - sign;
    digits[4] += ((int64_t)(high >> 1 >> (63 - shift)) ^ sign) - sign;
}

/* To follow the deposits of at most 2^24 terms. It carries if need be, so that digits stay below
 * 2^46, and the accumulators of all ranks can be added. */
void am__count_terms(struct am__superaccumulator *sum, size_t terms);

/* Several threads may merge into one sum at once. When all have, call am__carry. */
void am__merge_atomically(struct am__superaccumulator *sum,
                          const struct am__superaccumulator *part);
void am__carry(struct am__superaccumulator *sum);

/* The packed form is what ranks add up as integers: `seen`, and then the digits that such a sum can
 * reach. Any change to it needs a new AM__WIRE_VERSION. Returns the number of words. */
enum { AM__MOST_PACKED_WORDS = AM__TERM_KINDS + AM__DIGITS };
size_t am__pack_sum(const struct am__superaccumulator *sum, struct am__exact_form form,
                    int64_t *words);

/* Writes the nearest element of the type, with ties to even. Overwrites the words. */
void am__round_packed_sum(int64_t *words, struct am__exact_form form, void *out);
