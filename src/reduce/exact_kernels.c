/* Adds terms to a superaccumulator, a block at a time. The block's range of exponents chooses one
 * of three ways, which all give the same sum: slicing if it is narrow, binning if it is wide, and a
 * deposit for each term if there are too few to pay for clearing and emptying bins.
 *
 * An f32, or the product of two, is exactly a double, and is summed as one. */
#include "reduce/exact_kernels.h"

#include "reduce/exact_bins.h"
#include "reduce/exact_slices.h"

enum { LEAST_BLOCK_TERMS = 16, LEAST_BINNED_TERMS = 512 };

/* More passes of slicing take longer than binning a sum, binning a dot product, or depositing. */
enum { SUM_PASSES = LANES / 4 + 2, DOT_PASSES = (LANES + 2) / 3, SHORT_PASSES = LANES };

enum { BINNED_RUN = 15 }; /* after a wide block, so many are binned without a look at their range */

struct state {
    struct am__superaccumulator *sum;
    bool may_bin;
    int run; /* blocks that are left of it */
    struct bins bins;
};

static bool try_slicing(struct state *state, const struct block *block, int precision)
{
    if (block->b)
        return slice_products(state->sum, block, state->may_bin ? DOT_PASSES : SHORT_PASSES);
    return slice_doubles(state->sum, block, precision, state->may_bin ? SUM_PASSES : SHORT_PASSES);
}

static void deposit_terms(struct am__superaccumulator *sum, const char *a, const char *b,
                          size_t count)
{
    if (b)
        deposit_each(sum, a, b, count);
    else
        deposit_each(sum, a, NULL, count);
}

static void add_doubles(struct state *state, const struct block *block, int precision)
{
    if (!state->run && try_slicing(state, block, precision))
        return;
    if (!state->may_bin) {
        deposit_terms(state->sum, block->a, block->b, block->vectors * LANES);
        return;
    }
    (block->b ? bin_products : bin_doubles)(state->sum, &state->bins, block);
    state->run = state->run ? state->run - 1 : BINNED_RUN;
}

static void add_floats(struct state *state, const struct block *block)
{
    doubles terms[BLOCK_VECTORS];
    const char *a = block->a, *b = block->b;
    for (size_t v = 0; v < block->vectors; v++)
        terms[v] = b ? load_widened(a, v) * load_widened(b, v) : load_widened(a, v);
    struct block widened = {(const char *)terms, NULL, block->vectors, block->next_a, NULL};
    add_doubles(state, &widened, b ? 48 : 24);
}

/* `count` is a multiple of STEP_TERMS. */
__attribute__((noinline)) static void add_blocks(struct am__superaccumulator *sum, am_dtype dtype,
                                                 const char *a, const char *b, size_t count)
{
    size_t width = dtype == AM_F64 ? sizeof(double) : sizeof(float);
    struct state state;
    state.sum = sum;
    state.may_bin = count >= LEAST_BINNED_TERMS;
    state.run = 0;
    state.bins.terms = 0;
    for (size_t done = 0; done < count; done += BLOCK_TERMS) {
        size_t next = count - done >= (size_t)3 * BLOCK_TERMS ? (done + BLOCK_TERMS) * width : 0;
        struct block block = {a + done * width, b ? b + done * width : NULL,
                              am__min(count - done, BLOCK_TERMS) / LANES, a + next,
                              b ? b + next : NULL};
        if (dtype == AM_F64)
            add_doubles(&state, &block, 53);
        else
            add_floats(&state, &block);
    }
    if (state.bins.terms)
        (b && dtype == AM_F64 ? empty_bins_of_products : empty_bins_of_sums)(sum, &state.bins);
}

void EXACT_KERNEL(struct am__superaccumulator *sum, am_dtype dtype, const char *a, const char *b,
                  size_t count)
{
    note_minus_zeros(sum, dtype, a, b, count);
    size_t done = count < LEAST_BLOCK_TERMS ? 0 : count - count % STEP_TERMS;
    if (done)
        add_blocks(sum, dtype, a, b, done);
    if (dtype == AM_F64) {
        size_t offset = done * sizeof(double);
        deposit_terms(sum, a + offset, b ? b + offset : NULL, count - done);
        return;
    }
    for (; done < count; done++) {
        double term = double_at(AM_F32, a, done) * (b ? double_at(AM_F32, b, done) : 1);
        deposit_terms(sum, (const char *)&term, NULL, 1);
    }
}
