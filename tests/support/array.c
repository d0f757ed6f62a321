#include "support/array.h"

#include <math.h>
#include <stdlib.h>

#include "support/check.h"
#include "support/oracle.h"

struct shape random_shape(struct rng *rng, am_dtype dtype, int least_dims, int blocks)
{
    if (least_dims == 0 && am_dtype_block(dtype) > 1)
        least_dims = 1;
    struct shape shape = {dtype,
                          .ndim = least_dims + random_below(rng, MOST_DIMS - least_dims + 1)};
    int first = random_below(rng, MOST_DIMS);
    for (int turn = 0; turn < shape.ndim; turn++) {
        int length = 1 + random_below(rng, (int)(2 * pow(blocks, 1.0 / (shape.ndim - turn))));
        blocks = blocks > length ? blocks / length : 1;
        shape.lengths[(first + turn) % shape.ndim] = one_in(rng, 40) ? 0 : length;
    }
    return shape;
}

struct shape with_length(struct shape shape, int dim, size_t length)
{
    shape.lengths[dim] = length;
    return shape;
}

static size_t product(struct shape shape, int first, int end)
{
    size_t blocks = 1;
    for (int dim = first; dim < end; dim++)
        blocks *= shape.lengths[dim];
    return blocks;
}

size_t shape_blocks(struct shape shape)
{
    return product(shape, 0, shape.ndim);
}

size_t shape_unit(struct shape shape, int dim)
{
    return dim == shape.ndim - 1 ? am_dtype_block(shape.dtype) : 1;
}

static struct array array_of(struct shape shape)
{
    return (struct array){shape, allocate(shape_blocks(shape) * am_dtype_size(shape.dtype))};
}

struct array array_input(struct shape shape, am_op op, uint64_t seed, int rank)
{
    struct array array = array_of(shape);
    fill_input(array.data, shape_blocks(shape), shape.dtype, op, seed, rank);
    return array;
}

struct array array_reduction(struct shape shape, am_op op, uint64_t seed, int size)
{
    struct array array = array_of(shape);
    reduce_inputs(array.data, shape_blocks(shape), shape.dtype, op, seed, size);
    return array;
}

struct array array_convert(struct array floats, am_dtype dtype)
{
    struct shape shape = floats.shape;
    shape.dtype = dtype;
    struct array array = array_of(shape);
    oracle_convert(dtype, array.data, floats.shape.dtype, floats.data, shape_blocks(shape));
    free(floats.data);
    return array;
}

/* One byte range for each index of the dimensions before `dim`. */
static void copy_range(struct array to, size_t start, struct array from, int dim, am_range range)
{
    size_t slab = product(to.shape, dim + 1, to.shape.ndim) * am_dtype_size(to.shape.dtype);
    for (size_t outer = 0; outer < product(to.shape, 0, dim); outer++)
        memcpy(to.data + (outer * to.shape.lengths[dim] + start) * slab,
               from.data + (outer * from.shape.lengths[dim] + range.start) * slab,
               range.length * slab);
}

struct array array_cut(struct array whole, int dim, am_range range)
{
    struct array part = array_of(with_length(whole.shape, dim, range.length));
    copy_range(part, 0, whole, dim, range);
    free(whole.data);
    return part;
}

struct array array_join(struct array *parts, int count, int dim)
{
    CHECK(count > 0);
    size_t length = 0, start = 0;
    for (int i = 0; i < count; i++)
        length += parts[i].shape.lengths[dim];
    struct array whole = array_of(with_length(parts[0].shape, dim, length));
    for (int i = 0; i < count; i++) {
        copy_range(whole, start, parts[i], dim, (am_range){0, parts[i].shape.lengths[dim]});
        start += parts[i].shape.lengths[dim];
        free(parts[i].data);
    }
    return whole;
}
