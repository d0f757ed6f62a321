#include "support/guarded_tensor.h"

#include <stdlib.h>

enum { GUARD = 32 };

static size_t blocks_along(const am_tensor *view, int dim)
{
    return view->shape[dim] / (dim == view->ndim - 1 ? am_dtype_block(view->dtype) : 1);
}

static am_tensor with_explicit_strides(am_tensor view)
{
    for (int dim = 0; dim < view.ndim; dim++)
        if (view.strides[dim])
            return view;
    size_t stride = 1;
    for (int dim = view.ndim; dim--; stride *= blocks_along(&view, dim))
        view.strides[dim] = (ptrdiff_t)stride;
    return view;
}

static void random_order(struct rng *rng, int *order, int ndim)
{
    bool transposed = one_in(rng, 2);
    for (int i = 0; i < ndim; i++) {
        order[i] = ndim - 1 - i;
        int other = transposed ? random_below(rng, i + 1) : i, swapped = order[other];
        order[other] = order[i];
        order[i] = swapped;
    }
}

/* Returns the blocks that the view spans; *origin is where index 0, 0, ... lies among them. */
static size_t random_strides(struct rng *rng, am_tensor *view, size_t *origin)
{
    int order[MOST_DIMS], ndim = view->ndim;
    random_order(rng, order, ndim);
    size_t span = 1;
    for (int i = 0; i < ndim; i++) {
        size_t length = blocks_along(view, order[i]), reach = length ? length - 1 : 0;
        size_t stride = one_in(rng, ndim + 1) ? span * 2 : span;
        stride += one_in(rng, ndim + 1) ? random_below(rng, 4) : 0;
        bool reversed = one_in(rng, ndim + 2);
        view->strides[order[i]] = reversed ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        *origin += reversed ? reach * stride : 0;
        span = (reach + 1) * stride;
    }
    return span;
}

static void take_region(struct guarded_tensor *guarded, struct arena *arena)
{
    guarded->on_heap = !arena->base || arena->bytes < guarded->bytes;
    guarded->region = guarded->on_heap ? allocate(guarded->bytes) : arena->base;
    if (!guarded->on_heap)
        *arena = (struct arena){arena->base + guarded->bytes, arena->bytes - guarded->bytes};
}

static struct guarded_tensor make_guarded_tensor(struct rng *rng, struct shape shape,
                                                 struct arena *arena, bool dense)
{
    struct guarded_tensor guarded = {.view = {.dtype = shape.dtype, .ndim = shape.ndim}};
    for (int dim = 0; dim < shape.ndim; dim++)
        guarded.view.shape[dim] = shape.lengths[dim] * shape_unit(shape, dim);
    size_t width = am_dtype_size(shape.dtype), front = GUARD + random_below(rng, GUARD), origin = 0;
    size_t span = dense ? shape_blocks(shape) : random_strides(rng, &guarded.view, &origin);
    guarded.bytes = front + span * width + GUARD;
    take_region(&guarded, arena);
    fill_with_noise(guarded.region, guarded.bytes, random_bits(rng));
    guarded.expected = memcpy(allocate(guarded.bytes), guarded.region, guarded.bytes);
    guarded.view.data = guarded.region + front + origin * width;
    return guarded;
}

struct guarded_tensor random_dense_tensor(struct rng *rng, struct shape shape, struct arena *arena)
{
    return make_guarded_tensor(rng, shape, arena, true);
}

struct guarded_tensor random_guarded_tensor(struct rng *rng, struct shape shape,
                                            struct arena *arena)
{
    return make_guarded_tensor(rng, shape, arena, one_in(rng, 3));
}

static size_t count_blocks(const am_tensor *view)
{
    size_t blocks = 1;
    for (int dim = 0; dim < view->ndim; dim++)
        blocks *= blocks_along(view, dim);
    return blocks;
}

am_tensor narrow(am_tensor view, int dim, am_range range)
{
    view = with_explicit_strides(view);
    view.shape[dim] = range.length * (dim == view.ndim - 1 ? am_dtype_block(view.dtype) : 1);
    if (count_blocks(&view))
        view.data = (char *)view.data +
                    (ptrdiff_t)(range.start * am_dtype_size(view.dtype)) * view.strides[dim];
    return view;
}

/* Of the block that comes `index`-th in row-major order. */
static size_t offset_of(const struct guarded_tensor *guarded, const am_tensor *view, size_t index)
{
    ptrdiff_t blocks = 0;
    for (int dim = view->ndim; dim--;) {
        size_t length = blocks_along(view, dim);
        CHECK(length > 0);
        blocks += (ptrdiff_t)(index % length) * view->strides[dim];
        index /= length;
    }
    return (char *)view->data - guarded->region + blocks * (ptrdiff_t)am_dtype_size(view->dtype);
}

static void write_view(const struct guarded_tensor *guarded, char *region, am_tensor view,
                       struct array array)
{
    size_t width = am_dtype_size(view.dtype), blocks = count_blocks(&view);
    CHECK_EQUAL(shape_blocks(array.shape), blocks);
    view = with_explicit_strides(view);
    for (size_t index = 0; index < blocks; index++)
        memcpy(region + offset_of(guarded, &view, index), array.data + index * width, width);
    free(array.data);
}

void guarded_fill(struct guarded_tensor *guarded, am_tensor view, struct array array)
{
    write_view(guarded, guarded->region, view, array);
    memcpy(guarded->expected, guarded->region, guarded->bytes);
}

void guarded_expect(struct guarded_tensor *guarded, am_tensor view, struct array array)
{
    write_view(guarded, guarded->expected, view, array);
}

void guarded_ignore_view(struct guarded_tensor *guarded)
{
    am_tensor view = with_explicit_strides(guarded->view);
    for (size_t index = 0; guarded->region && index < count_blocks(&view); index++) {
        size_t offset = offset_of(guarded, &view, index);
        memcpy(guarded->expected + offset, guarded->region + offset, am_dtype_size(view.dtype));
    }
}

void guarded_verify(struct guarded_tensor *guarded)
{
    CHECK_BYTES(guarded->region, guarded->expected, guarded->bytes);
    if (guarded->on_heap)
        free(guarded->region);
    free(guarded->expected);
}
