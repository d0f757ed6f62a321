/* A layout is a checked am_tensor in one normal form: strides are explicit and in bytes, and the
 * unit is an element, or for a packed type a block of elements. */
#pragma once

#include "allmesh/split.h"
#include "tensor/dtype.h"

/* How the host reaches a tensor in device memory; device/staging.h fills it in. After a failure,
 * which set the error of the thread that met it, nothing more is copied. */
struct am__staging {
    const struct am__staging_ops *ops;
    am_device device;
    void *stream;
    bool failed;
};

struct am__layout {
    char *base;
    size_t width; /* bytes in an element or block */
    size_t bytes; /* of all elements */
    int ndim;
    bool dense;                  /* row-major with no gaps, in memory that can be addressed */
    struct am__staging *staging; /* NULL for host memory */
    size_t shape[AM_MAX_DIMS];
    ptrdiff_t strides[AM_MAX_DIMS];
};

/* `role` names the tensor in errors. am__layout_shape accepts NULL data and any device;
 * am__layout_input wants CPU memory; am__layout_output also refuses a view that overlaps itself. */
am_status am__layout_shape(struct am__layout *layout, const am_tensor *tensor, const char *role);
am_status am__layout_input(struct am__layout *layout, const am_tensor *tensor, const char *role);
am_status am__layout_output(struct am__layout *layout, const am_tensor *tensor, const char *role);

/* These two may say "yes" for interleaved layouts that share no byte. */
bool am__overlaps_itself(const struct am__layout *layout);
bool am__overlap(const struct am__layout *a, const struct am__layout *b);

/* Whether two layouts of one shape put every element at the same address. */
bool am__same_place(const struct am__layout *a, const struct am__layout *b);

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

/* "1000 x f32", "[2, 3] x bf16". */
void am__append_tensor(struct am__text *text, const am_tensor *tensor);

/* Unless type and shape agree, fails with "out is [2, 3] x f32, but must be [2, 4] x f32". */
am_status am__check_shape(const char *role, const am_tensor *found, const am_tensor *wanted);
