/* For exact_kernels.c: slicing, which suits a narrow range of exponents. Vector additions cut all
 * terms of a block at the same bit positions, and the slices are summed as integers. Each pass over
 * the block takes two slices, from the top down, until nothing is left. */
#pragma once

#include "reduce/exact_terms.h"
#include "reduce/exact_vector.h"

enum { SLICE_BITS = 52, PASS_BITS = 2 * SLICE_BITS };

/* No term exceeds 2^top, and each is a multiple of 2^bottom. */
struct range {
    int top, bottom;
};

/* From the extremes of the magnitudes, of which the least leaves out zeros. */
static inline struct range range_between(words least, words greatest, int precision)
{
    return (struct range){(int)(max_of_lanes(greatest) >> 52) - BIAS + 1,
                          (int)(~max_of_lanes(~least) >> 52) - BIAS + 1 - precision};
}

static struct range range_of(const char *terms, size_t vectors, int precision)
{
    words greatest = {0}, least = greatest + ~SIGN;
#pragma GCC unroll 2
    for (size_t v = 0; v < vectors; v++) {
        words bits = load_words(terms, v);
        greatest = top_max(greatest, bits & ~SIGN);
        least = top_min(least, (bits - 1) & ~SIGN); /* a zero wraps around */
    }
    return range_between(least, greatest, precision);
}

static inline int passes_over(struct range range)
{
    return range.top < range.bottom ? 0 : (range.top - range.bottom) / PASS_BITS + 1;
}

/* Slicing must neither overflow nor meet a subnormal. */
static inline bool can_slice(struct range range, int most_passes)
{
    int passes = passes_over(range);
    return range.top < NOT_FINITE - 2 && passes <= most_passes &&
           (!passes || range.top - passes * PASS_BITS >= LEAST_NORMAL);
}

/* 1.5 * 2^(unit + 52). Adding a term of at most 2^(unit + 51) to that rounds the term to a multiple
 * of 2^unit, and changes the bits, read as an integer, by that multiple. */
static inline uint64_t rounder_for(int unit)
{
    return (uint64_t)(unit + 52 + BIAS) << 52 | HIDDEN_BIT >> 1;
}

/* Takes two slices off the top of each term. Keeps what is left of it, or else prefetches. */
AM__ALWAYS_INLINE void slice_once(struct am__superaccumulator *sum, const void *terms,
                                  size_t vectors, int top, const char *next, doubles *rests)
{
    int unit = top + 1 - PASS_BITS;
    uint64_t upper_bits = rounder_for(unit + SLICE_BITS), lower_bits = rounder_for(unit);
    words uppers = {0}, lowers = {0};
    doubles upper = (doubles)(uppers + upper_bits), lower = (doubles)(lowers + lower_bits);
#pragma GCC unroll 2
    for (size_t v = 0; v < vectors; v++) {
        doubles rest = load_doubles(terms, v), rounded = rest + upper;
        uppers += (words)rounded;
        rest -= rounded - upper;
        rounded = rest + lower;
        lowers += (words)rounded;
        if (!rests)
            __builtin_prefetch(next + v * VECTOR_BYTES);
        else
            rests[v] = rest - (rounded - lower);
    }
    int64_t high = (int64_t)(sum_of_lanes(uppers) - vectors * LANES * upper_bits);
    int64_t low = (int64_t)(sum_of_lanes(lowers) - vectors * LANES * lower_bits);
    deposit_signed(sum, (am__int128)high * (INT64_C(1) << SLICE_BITS) + low, unit);
}

static void slice(struct am__superaccumulator *sum, const void *terms, size_t vectors,
                  struct range range, const char *next)
{
    doubles rests[BLOCK_VECTORS];
    int passes = passes_over(range), top = range.top;
    for (; passes > 1; passes--, top -= PASS_BITS, terms = rests)
        slice_once(sum, terms, vectors, top, NULL, rests);
    if (passes)
        slice_once(sum, terms, vectors, top, next, NULL);
}

/* Both return false, and add nothing, if the range does not allow slicing in so many passes. */
static bool slice_doubles(struct am__superaccumulator *sum, const struct block *block,
                          int precision, int most_passes)
{
    struct range range = range_of(block->a, block->vectors, precision);
    if (!can_slice(range, most_passes))
        return false;
    slice(sum, block->a, block->vectors, range, block->next_a);
    return true;
}

/* Splits each product into its rounded value and that one's error, and slices both. A product that
 * overflows or underflows is out of range. */
static bool slice_products(struct am__superaccumulator *sum, const struct block *block,
                           int most_passes)
{
#if HAS_FMA
    doubles products[BLOCK_VECTORS], errors[BLOCK_VECTORS];
    words greatest = {0}, least = greatest + ~SIGN;
    for (size_t v = 0; v < block->vectors; v++) {
        doubles x = load_doubles(block->a, v), y = load_doubles(block->b, v), product = x * y;
        products[v] = product;
        errors[v] = FUSED_ERROR(x, y, product);
        greatest = top_max(greatest, (words)product & ~SIGN);
        least = top_min(least, ((words)product | (words)(x == 0) | (words)(y == 0)) & ~SIGN);
    }
    struct range range = range_between(least, greatest, 53);
    struct range lower = {range.top - 54, range.bottom - 54};
    if (!can_slice(range, most_passes) || !can_slice(lower, most_passes))
        return false;
    slice(sum, products, block->vectors, range, block->next_a);
    slice(sum, errors, block->vectors, lower, block->next_b);
    return true;
#else
    (void)sum, (void)block, (void)most_passes;
    return false;
#endif
}
