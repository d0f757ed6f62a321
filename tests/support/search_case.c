#include "support/search_case.h"

#include <math.h>
#include <stdlib.h>

#include "support/device.h"
#include "support/oracle.h"
#include "support/split_case.h"

static am_indexed winner_of_row(const struct array *whole, size_t first, size_t length, bool least)
{
    am_indexed best = {0, -1};
    for (size_t i = 0; i < length && !isnan(best.value); i++) {
        double value = oracle_value(whole->data, first + i, whole->shape.dtype);
        if (i == 0 || isnan(value) || (least ? value < best.value : value > best.value))
            best = (am_indexed){value, (int64_t)i};
    }
    return best;
}

/* The oracle's inputs have so many NaNs and infinities that one would nearly always win. */
static struct array make_values(struct shape shape, uint64_t seed)
{
    struct array array = array_input(shape, AM_SUM, seed, 0);
    size_t width = am_dtype_size(shape.dtype);
    for (size_t i = 0; seed % 4 && i < shape_blocks(shape); i++)
        if (!(fabs(oracle_value(array.data, i, shape.dtype)) < 1e4))
            array.data[i * width + width - 1] = 1;
    return array;
}

am_status run_search_case(struct generator *gen)
{
    static const am_dtype types[] = {AM_F16,     AM_BF16, AM_F32, AM_F32, AM_F64,
                                     AM_F8_E4M3, AM_I8,   AM_U16, AM_I32, AM_U32};
    am_dtype dtype = types[random_below(&gen->all, COUNT(types))];
    struct shape shape = random_shape(&gen->all, dtype, 1, 12);
    int last = shape.ndim - 1, longest = one_in(&gen->all, 3) ? 3 * gen->bytes / 2 + 9000 : 40;
    size_t rows = shape_blocks(with_length(shape, last, 1));
    size_t length = shape.lengths[last] =
        (size_t)random_below(&gen->all, 1 + longest / (int)(rows + 1));
    struct split_case cut;
    random_split(&gen->all, &cut, shape, last, gen->size);
    bool least = one_in(&gen->all, 2);
    uint64_t seed = random_bits(&gen->all) >> 8;
    describe("turn %d: a search of %zu rows of %zu x %s", gen->turn, rows, length,
             am_dtype_name(dtype));

    am_range own = cut.ranges[gen->rank];
    struct guarded_tensor share = generate_tensor(gen, with_length(shape, last, own.length));
    guarded_fill(&share, share.view, array_cut(make_values(shape, seed), last, own));
    am_indexed *winners = allocate(rows * sizeof *winners);
    struct device_copy copy;
    const am_tensor *view = &device_copy_open(&copy, gen->rank, &(am_call){.in = share.view})->in;
    am_status status =
        (least ? am_arg_min : am_arg_max)(gen->comm, view, (int64_t)own.start, winners);
    device_copy_close(&copy);
    struct array whole = make_values(shape, seed);
    for (size_t row = 0; row < rows && status == AM_OK; row++) {
        am_indexed best = winner_of_row(&whole, row * length, length, least);
        CHECK_EQUAL(winners[row].index, best.index);
        CHECK(winners[row].value == best.value || (isnan(winners[row].value) && isnan(best.value)));
    }
    free(whole.data);
    free(winners);
    guarded_verify(&share);
    return status;
}
