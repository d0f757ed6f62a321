/* A validated tensor in one normal form: blocks for elements, and explicit strides in bytes. */
#pragma once

#include "allmesh/split.h"
#include "device/driver.h"
#include "tensor/dtype.h"

struct am__layout {
    char *base;
    size_t width; /* bytes in an element or block */
    size_t bytes; /* of all elements */
    int ndim;
    bool dense;              /* row-major with no gaps, in memory that can be addressed */
    struct am__stage *stage; /* the way to other memory */
    size_t shape[AM_MAX_DIMS];
    ptrdiff_t strides[AM_MAX_DIMS];
};

/* `role` names the tensor in messages. am__layout_shape accepts NULL data and any device;
 * am__layout_input wants CPU memory; am__layout_output also refuses a view that overlaps itself. */
am_status am__layout_shape(struct am__layout *layout, const am_tensor *tensor, const char *role);
am_status am__layout_input(struct am__layout *layout, const am_tensor *tensor, const char *role);
am_status am__layout_output(struct am__layout *layout, const am_tensor *tensor, const char *role);

/* As those two, but on any device. The stage must outlive the layout and its views. */
am_status am__layout_staged(struct am__layout *layout, const am_tensor *tensor, bool written,
                            struct am__stage *stage, void *stream);

/* The same shape, row-major, at another address. */
void am__layout_dense_at(struct am__layout *dense, const struct am__layout *like, const void *base);

/* `range` is in the layout's own units. The result may overwrite `whole`. */
void am__layout_slice(struct am__layout *slice, const struct am__layout *whole, int dim,
                      am_range range);

/* Bytes for each index along `dim`. */
size_t am__layout_slab(const struct am__layout *layout, int dim);

am_status am__check_dim(const am_tensor *tensor, int dim, const char *role);

/* Turns a range of elements into the layout's units, refusing to cut a packed block. */
am_status am__range_in_blocks(const am_tensor *tensor, int dim, am_range *range);

/* Whether type and shape agree, apart from the lengths of two dimensions (-1 for none). */
bool am__same_shape(const am_tensor *a, const am_tensor *b, int except, int also_except);

/* "1000 x f32", "[2, 3] x bf16". */
void am__append_tensor(struct am__text *text, const am_tensor *tensor);

/* Fails with "out is [2, 3] x f32, but must be [2, 4] x f32". */
am_status am__fail_shapes(const char *role, const am_tensor *found, const am_tensor *wanted);
