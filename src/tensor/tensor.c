/* The public functions that describe and slice tensors. am_tensor_copy is in device/staging.c. */
#include "tensor/layout.h"

/* Field by field, as an initialiser becomes a string instruction that is slow beside a small call.
 */
AM__ALWAYS_INLINE am_tensor row_major(const void *data, am_dtype dtype, int ndim, size_t first,
                                      size_t second)
{
    am_tensor tensor;
    tensor.data = (void *)data;
    tensor.dtype = dtype;
    tensor.ndim = ndim;
    tensor.repeated = false;
#pragma GCC unroll 8
    for (int d = 0; d < AM_MAX_DIMS; d++) {
        tensor.shape[d] = d == 0 ? first : d == 1 ? second : 0;
        tensor.strides[d] = 0;
    }
    tensor.device = (am_device){AM_DEVICE_CPU, 0};
    return tensor;
}

am_tensor am_vector(const void *data, size_t count, am_dtype dtype)
{
    return row_major(data, dtype, 1, count, 0);
}

am_tensor am_matrix(const void *data, size_t rows, size_t columns, am_dtype dtype)
{
    return row_major(data, dtype, 2, rows, columns);
}

size_t am_tensor_bytes(const am_tensor *tensor)
{
    struct am__layout layout;
    return am__layout_shape(&layout, tensor, "the tensor") == AM_OK ? layout.bytes : 0;
}

am_status am_tensor_slice(const am_tensor *whole, int dim, am_range range, am_tensor *slice)
{
    struct am__layout layout;
    AM__TRY(am__layout_shape(&layout, whole, "the tensor"));
    AM__TRY(am__check_dim(whole, dim, "the tensor"));
    AM__CHECK_ARG(slice, "the result is NULL");
    AM__CHECK_ARG(range.start <= whole->shape[dim] &&
                      range.length <= whole->shape[dim] - range.start,
                  "%zu from index %zu pass the end of dimension %d, at %zu", range.length,
                  range.start, dim, whole->shape[dim]);
    am_range blocks = range;
    AM__TRY(am__range_in_blocks(whole, dim, &blocks));
    am__layout_slice(&layout, &layout, dim, blocks);

    *slice = *whole;
    slice->data = layout.base;
    slice->shape[dim] = range.length;
    /* With no data the result is a shape, ready to describe a buffer of its own. */
    slice->repeated &= layout.base != NULL;
    for (int d = 0; d < layout.ndim; d++)
        slice->strides[d] = layout.base ? layout.strides[d] / (ptrdiff_t)layout.width : 0;
    return AM_OK;
}

am_status am_tensor_share(const am_tensor *whole, int dim, const am_split *split, int parts,
                          int index, am_tensor *share)
{
    struct am__layout layout;
    am_range range;
    AM__TRY(am__layout_shape(&layout, whole, "the tensor"));
    AM__TRY(am__check_dim(whole, dim, "the tensor"));
    AM__TRY(am_split_range(split, whole->shape[dim], parts, index, &range));
    return am_tensor_slice(whole, dim, range, share);
}
