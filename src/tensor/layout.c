#include "tensor/layout.h"

#include <inttypes.h>

static am_status too_large(const char *role)
{
    return am__fail(AM_ERR_ARGUMENT, "%s spans more bytes than an address space holds", role);
}

static void set_row_major(struct am__layout *layout)
{
    size_t stride = layout->width;
    for (int d = layout->ndim; d--;) {
        layout->strides[d] = (ptrdiff_t)stride;
        stride *= layout->shape[d];
    }
    layout->bytes = stride;
    layout->dense = true;
    layout->staging = NULL;
}

static bool is_row_major(const struct am__layout *layout)
{
    size_t stride = layout->width;
    for (int d = layout->ndim; layout->bytes && d--;) {
        if (layout->shape[d] != 1 && layout->strides[d] != (ptrdiff_t)stride)
            return false;
        stride *= layout->shape[d];
    }
    return !layout->staging;
}

static am_status take_shape(struct am__layout *layout, const am_tensor *tensor, const char *role)
{
    size_t block = am__is_numeric(tensor->dtype) ? 1 : am_dtype_block(tensor->dtype);
    int last = tensor->ndim - 1;
    if (block > 1 && (last < 0 || tensor->shape[last] % block))
        return am__fail(AM_ERR_ARGUMENT, "the last dimension of %s is not whole blocks of %zu",
                        role, block);

    /* Zeros are skipped, so that the strides of an empty tensor cannot overflow either. */
    size_t bytes = layout->width;
    for (int d = 0; d <= last; d++) {
        size_t length = d == last && block > 1 ? tensor->shape[d] / block : tensor->shape[d];
        layout->shape[d] = length;
        if (length && (__builtin_mul_overflow(bytes, length, &bytes) || bytes > PTRDIFF_MAX))
            return too_large(role);
    }
    set_row_major(layout);
    return AM_OK;
}

static am_status take_strides(struct am__layout *layout, const am_tensor *tensor, const char *role)
{
    bool given = tensor->repeated;
    for (int d = 0; d < tensor->ndim; d++)
        given |= tensor->strides[d] != 0;
    if (!given || !layout->bytes)
        return AM_OK;

    ptrdiff_t span = (ptrdiff_t)layout->width;
    for (int d = 0; d < tensor->ndim; d++) {
        ptrdiff_t *stride = &layout->strides[d], reach;
        if (layout->shape[d] == 1)
            continue;
        if (__builtin_mul_overflow(tensor->strides[d], layout->width, stride) ||
            __builtin_mul_overflow(*stride, layout->shape[d] - 1, &reach) ||
            (reach < 0 ? __builtin_sub_overflow(span, reach, &span)
                       : __builtin_add_overflow(span, reach, &span)))
            return too_large(role);
    }
    layout->dense = is_row_major(layout);
    return AM_OK;
}

am_status am__layout_shape(struct am__layout *layout, const am_tensor *tensor, const char *role)
{
    AM__CHECK_ARG(tensor, "%s is NULL", role);
    layout->base = tensor->data;
    layout->width = am__width(tensor->dtype);
    layout->ndim = tensor->ndim;
    AM__CHECK_ARG(layout->width, "%s has no valid type (%" PRIu64 ")", role, tensor->dtype);
    AM__CHECK_ARG(tensor->ndim >= 0 && tensor->ndim <= AM_MAX_DIMS,
                  "%s has %d dimensions; 0 to %d are allowed", role, tensor->ndim, AM_MAX_DIMS);
    AM__TRY(take_shape(layout, tensor, role));
    return take_strides(layout, tensor, role);
}

am_status am__layout_input(struct am__layout *layout, const am_tensor *tensor, const char *role)
{
    AM__TRY(am__layout_shape(layout, tensor, role));
    AM__CHECK_ARG(tensor->device.kind == AM_DEVICE_CPU, "%s is not in CPU memory", role);
    if (!layout->base && layout->bytes)
        return am__fail(AM_ERR_ARGUMENT, "%s is NULL", role);
    return AM_OK;
}

am_status am__layout_output(struct am__layout *layout, const am_tensor *tensor, const char *role)
{
    AM__TRY(am__layout_input(layout, tensor, role));
    if (!layout->dense && am__overlaps_itself(layout))
        return am__fail(AM_ERR_ARGUMENT, "%s overlaps itself, or its dimensions interleave", role);
    return AM_OK;
}

void am__layout_dense_at(struct am__layout *dense, const struct am__layout *like, const void *base)
{
    *dense = *like;
    dense->base = (char *)base;
    set_row_major(dense);
}

size_t am__layout_slab(const struct am__layout *layout, int dim)
{
    size_t bytes = layout->width;
    for (int d = 0; d < layout->ndim; d++)
        bytes *= d == dim ? 1 : layout->shape[d];
    return bytes;
}

void am__layout_slice(struct am__layout *slice, const struct am__layout *whole, int dim,
                      am_range range)
{
    *slice = *whole;
    slice->shape[dim] = range.length;
    slice->bytes = range.length * am__layout_slab(slice, dim);
    if (slice->base && slice->bytes)
        slice->base += (ptrdiff_t)range.start * slice->strides[dim];
    slice->dense = is_row_major(slice);
}

am_status am__check_dim(const am_tensor *tensor, int dim, const char *role)
{
    AM__CHECK_ARG(dim >= 0 && dim < tensor->ndim, "%s has %d dimensions, so no dimension %d", role,
                  tensor->ndim, dim);
    return AM_OK;
}

am_status am__range_in_blocks(const am_tensor *tensor, int dim, am_range *range)
{
    if (am__is_numeric(tensor->dtype) || dim != tensor->ndim - 1)
        return AM_OK;
    size_t block = am_dtype_block(tensor->dtype);
    if (range->start % block || range->length % block)
        return am__fail(AM_ERR_ARGUMENT,
                        "the range %zu..%zu cuts a packed block of %zu; split in granules of %zu",
                        range->start, range->start + range->length, block, block);
    range->start /= block;
    range->length /= block;
    return AM_OK;
}

void am__append_tensor(struct am__text *text, const am_tensor *tensor)
{
    if (tensor->ndim == 1) {
        am__append(text, "%zu", tensor->shape[0]);
    } else {
        am__append(text, "[");
        for (int d = 0; d < tensor->ndim && d < AM_MAX_DIMS; d++)
            am__append(text, "%s%zu", d ? ", " : "", tensor->shape[d]);
        am__append(text, "]");
    }
    am__append(text, " x ");
    am__append_dtype(text, tensor->dtype);
}

am_status am__check_shape(const char *role, const am_tensor *found, const am_tensor *wanted)
{
    bool same = found->dtype == wanted->dtype && found->ndim == wanted->ndim;
    for (int d = 0; same && d < found->ndim; d++)
        same = found->shape[d] == wanted->shape[d];
    if (AM__LIKELY(same))
        return AM_OK;
    struct am__text text = {0};
    am__append_tensor(&text, found);
    am__append(&text, ", but must be ");
    am__append_tensor(&text, wanted);
    return am__fail(AM_ERR_ARGUMENT, "%s is %s", role, text.chars);
}
