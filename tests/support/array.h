/* Row-major tensors on the heap, cut and joined in the plainest way: the oracle for tensor calls.
 * Lengths are in blocks, so a packed type needs no special case. */
#pragma once

#include "support/inputs.h"

enum { MOST_DIMS = 5 };

struct shape {
    am_dtype dtype;
    int ndim;
    size_t lengths[MOST_DIMS];
};

struct array {
    struct shape shape;
    char *data;
};

/* Of about `blocks` blocks or fewer, and now and then empty. */
struct shape random_shape(struct rng *rng, am_dtype dtype, int least_dims, int blocks);
struct shape with_length(struct shape shape, int dim, size_t length);
size_t shape_blocks(struct shape shape);
/* Elements in one block, along this dimension. */
size_t shape_unit(struct shape shape, int dim);

/* What a rank passes, and the reduction of what all of them pass. */
struct array array_input(struct shape shape, am_op op, uint64_t seed, int rank);
struct array array_reduction(struct shape shape, am_op op, uint64_t seed, int size);

/* Each of these frees the arrays that it is given. */
struct array array_convert(struct array floats, am_dtype dtype);
struct array array_cut(struct array whole, int dim, am_range range);
struct array array_join(struct array *parts, int count, int dim);
