/* Tensor views: plain values that describe memory and own none. */
#ifndef ALLMESH_TENSOR_H
#define ALLMESH_TENSOR_H

#include "dtype.h"

#define AM_MAX_DIMS 8

/* am_driver_register makes further kinds, all below the last number. */
typedef enum am_device_kind {
    AM_DEVICE_CPU = 0,
    AM_DEVICE_CUDA = 1,
    AM_DEVICE_KINDS = 64
} am_device_kind;

typedef struct am_device {
    am_device_kind kind;
    int index;
} am_device;

typedef struct am_tensor {
    void *data; /* the element at index 0, 0, ...; needs no alignment */
    am_dtype dtype;
    int ndim;      /* 0 is a scalar */
    bool repeated; /* all-zero strides are meant literally: one element stands for all */
    size_t shape[AM_MAX_DIMS];
    /* In elements (blocks, for a packed type), of either sign. All zero means row-major. */
    ptrdiff_t strides[AM_MAX_DIMS];
    am_device device;
} am_tensor;

/* Row-major views of CPU memory. */
AM_API am_tensor am_vector(const void *data, size_t count, am_dtype dtype) AM_VIEWS_ONLY;
AM_API am_tensor am_matrix(const void *data, size_t rows, size_t columns,
                           am_dtype dtype) AM_VIEWS_ONLY;

/* The bytes that the elements take when laid side by side; 0 for an invalid view. */
AM_API size_t am_tensor_bytes(const am_tensor *tensor);

/* Copies between views of one shape that do not overlap. Their types are the same, or two float
 * types, and then each value is rounded once. Gaps stay untouched. On a device it uses the default
 * stream, and waits. */
AM_API am_status am_tensor_copy(const am_tensor *in, const am_tensor *out);

#endif
