/* For exact_kernels.c: binning, which suits any range of exponents. A bin is an integer that sums
 * the signed mantissas of a few neighbouring exponents. Vector code works out each term's mantissa
 * and bin, a little ahead of the scalar code that adds them, so that both run at once.
 *
 * An infinity or a NaN is binned as a large number. That is harmless, as it decides the result. */
#pragma once

#include "reduce/exact_terms.h"
#include "reduce/exact_vector.h"

/* Neighbouring terms use different copies of a bin, or each addition would wait for the last. */
enum { SUM_EXPONENTS = 4, SUM_COPIES = 4, SUM_BINS = 2048 / SUM_EXPONENTS };
enum { DOT_EXPONENTS = 8, DOT_COPIES = 2, DOT_BINS = 4096 / DOT_EXPONENTS };
enum { MOST_BINNED_PRODUCTS = 1 << 14 }; /* of 113 bits, in 128 */
enum { BIN_BYTES = 32, LEAD_STEPS = 4, QUEUED_STEPS = 2 * LEAD_STEPS };

struct bins {
    size_t terms; /* if 0, the bins have yet to be cleared */
    union {
        _Alignas(AM__LINE) int64_t sums[SUM_BINS * SUM_COPIES];
        am__int128 products[DOT_BINS * DOT_COPIES];
    };
};

/* Terms on their way to the bins. A product is first * second. */
struct queue {
    _Alignas(VECTOR_BYTES) int64_t first[QUEUED_STEPS][STEP_TERMS];
    int64_t second[QUEUED_STEPS][STEP_TERMS];
    uint64_t offsets[QUEUED_STEPS][STEP_TERMS]; /* of the bin's first copy, in bytes */
};

/* As mantissa_of, and exponent_of less LEAST_SUBNORMAL. */
static inline words split_magnitudes(words bits, words *exponents)
{
    words magnitudes = bits & ~SIGN;
    words scales = top_max(magnitudes & INFINITE, (words){0} + HIDDEN_BIT) - HIDDEN_BIT;
    *exponents = scales >> 52;
    return magnitudes - scales;
}

/* One vector of a step. Returns the higher exponent of the operands. */
AM__ALWAYS_INLINE words enqueue(struct queue *queue, const char *a, const char *b, size_t step,
                                size_t vector, bool is_dot)
{
    size_t v = step * STEP_VECTORS + vector, slot = step % QUEUED_STEPS, term = vector * LANES;
    const uint64_t per_bin = is_dot ? DOT_EXPONENTS : SUM_EXPONENTS;
    words bits = load_words(a, v), highest = bits & INFINITE, exponents, more;
    words first = split_magnitudes(bits, &exponents);
    if (is_dot) {
        words other = load_words(b, v), second = split_magnitudes(other, &more);
        highest = top_max(highest, other & INFINITE);
        memcpy(&queue->second[slot][term], &second, sizeof second);
        exponents += more;
        bits ^= other;
    }
    words signs = -(bits >> 63), offsets = exponents / per_bin * BIN_BYTES;
    first = ((first << exponents % per_bin) ^ signs) - signs;
    memcpy(&queue->first[slot][term], &first, sizeof first);
    memcpy(&queue->offsets[slot][term], &offsets, sizeof offsets);
    return highest;
}

/* A bin that has wrapped around has lost 2^64, of the sign that it no longer has. */
__attribute__((cold, noinline)) static void note_wrap(struct am__superaccumulator *sum,
                                                      const struct bins *bins, const int64_t *bin)
{
    int index = (int)(bin - bins->sums) / SUM_COPIES;
    am__deposit(sum, 1, *bin >= 0, LEAST_SUBNORMAL + index * SUM_EXPONENTS + 64);
}

AM__ALWAYS_INLINE void dequeue(struct am__superaccumulator *sum, struct bins *bins,
                               const struct queue *queue, size_t step, bool is_dot)
{
    size_t slot = step % QUEUED_STEPS;
#pragma GCC unroll 8
    for (size_t term = 0; term < STEP_TERMS; term++) {
        size_t offset = queue->offsets[slot][term];
        int64_t first = queue->first[slot][term];
        if (is_dot) {
            am__int128 *copies = (am__int128 *)((char *)bins->products + offset);
            copies[term % DOT_COPIES] += (am__int128)first * queue->second[slot][term];
        } else {
            int64_t *bin = (int64_t *)((char *)bins->sums + offset) + term % SUM_COPIES;
            if (AM__UNLIKELY(__builtin_add_overflow(*bin, first, bin)))
                note_wrap(sum, bins, bin);
        }
    }
}

AM__ALWAYS_INLINE void fill_bins(struct am__superaccumulator *sum, struct bins *bins,
                                 struct block block, bool is_dot)
{
    struct queue queue;
    words highest = {0};
    if (!bins->terms)
        memset(bins->sums, 0, sizeof bins->sums);
    bins->terms += block.vectors * LANES;
    for (size_t step = 0, steps = block.vectors / STEP_VECTORS; step < steps + LEAD_STEPS; step++) {
        if (AM__LIKELY(step < steps)) {
#pragma GCC unroll 4
            for (size_t v = 0; v < STEP_VECTORS; v++)
                highest = top_max(highest, enqueue(&queue, block.a, block.b, step, v, is_dot));
            __builtin_prefetch(block.next_a + step * AM__LINE);
            if (is_dot)
                __builtin_prefetch(block.next_b + step * AM__LINE);
        }
        if (AM__LIKELY(step >= LEAD_STEPS))
            dequeue(sum, bins, &queue, step - LEAD_STEPS, is_dot);
    }
    if (!is_finite(max_of_lanes(highest)))
        note_infinities(sum, block.a, block.b, block.vectors * LANES);
}

/* The bins of 32 exponents make one deposit. */
static void empty_bins_of_sums(struct am__superaccumulator *sum, struct bins *bins)
{
    enum { GROUP = 32 / SUM_EXPONENTS };
    for (int first = 0; first < SUM_BINS; first += GROUP) {
        int64_t high = 0, low = 0; /* halves, whose sums cannot overflow */
        for (int bin = first + GROUP; bin-- > first;) {
            const int64_t *copies = bins->sums + bin * SUM_COPIES;
            high *= 1 << SUM_EXPONENTS;
            low *= 1 << SUM_EXPONENTS;
#pragma GCC unroll 4
            for (int copy = 0; copy < SUM_COPIES; copy++) {
                high += copies[copy] >> 32;
                low += (uint32_t)copies[copy];
            }
        }
        if (high || low)
            deposit_signed(sum, (am__int128)high * (INT64_C(1) << 32) + low,
                           LEAST_SUBNORMAL + first * SUM_EXPONENTS);
    }
    bins->terms = 0;
}

static void empty_bins_of_products(struct am__superaccumulator *sum, struct bins *bins)
{
    for (int bin = 0; bin < DOT_BINS; bin++) {
        am__int128 total = bins->products[bin * DOT_COPIES] + bins->products[bin * DOT_COPIES + 1];
        if (total)
            deposit_signed(sum, total, 2 * LEAST_SUBNORMAL + bin * DOT_EXPONENTS);
    }
    bins->terms = 0;
}

__attribute__((noinline)) static void bin_doubles(struct am__superaccumulator *sum,
                                                  struct bins *bins, const struct block *block)
{
    fill_bins(sum, bins, *block, false);
}

__attribute__((noinline)) static void bin_products(struct am__superaccumulator *sum,
                                                   struct bins *bins, const struct block *block)
{
    if (bins->terms + block->vectors * LANES > MOST_BINNED_PRODUCTS)
        empty_bins_of_products(sum, bins);
    fill_bins(sum, bins, *block, true);
}
