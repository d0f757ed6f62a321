/* Element types: their widths and names, and which reductions each allows. */
#pragma once

#include "allmesh/dtype.h"
#include "util/error.h"

static inline bool am__is_numeric(am_dtype dtype)
{
    return dtype >= AM_F16 && dtype <= AM_BOOL;
}

static inline bool am__is_float(am_dtype dtype)
{
    return dtype >= AM_F16 && dtype <= AM_F8_E5M2;
}

/* am_dtype_size, inline for the fast paths. */
static inline size_t am__width(am_dtype dtype)
{
    static const unsigned char widths[] = {0, 2, 2, 4, 8, 1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1};
    if (dtype <= AM_BOOL)
        return widths[dtype];
    return (dtype & 0xFF) == 0xFF && (dtype & 0xFFFF00) ? dtype >> 24 : 0;
}

static inline bool am__can_reduce(am_dtype dtype, am_op op)
{
    if (!am__is_numeric(dtype) || op < AM_SUM || op > AM_MAXIMUM)
        return false;
    if (am__is_float(dtype))
        return op <= AM_MAX || op >= AM_SCALED_SUM;
    return op != AM_SCALED_SUM && !(dtype == AM_BOOL && op == AM_MEAN);
}

/* Such an operation has no kernel, but a function that combines two arrays. */
static inline bool am__is_combined(am_op op)
{
    return op > AM_MAXIMUM && op <= AM_CUSTOM;
}

enum { AM__WIDEST_COMBINED = 4096 };

/* Whether a kernel or a combining function can reduce the type, with an error. */
am_status am__check_reduction(am_dtype dtype, am_op op);

/* "f32", "opaque(12 B)", "packed(256 in 144 B)". */
void am__append_dtype(struct am__text *text, am_dtype dtype);
