/* The struct behind view.h, on its own so that CUDA kernels in C++ can include it. */
#pragma once

#include "allmesh/tensor.h"

/* Equal runs of adjacent bytes, placed by up to AM_MAX_DIMS outer dimensions, innermost first. */
struct am__view {
    char *base;
    size_t bytes;
    size_t run;
    int ndim;      /* 0: one run holds everything, and can be addressed */
    bool uncached; /* writes go past the caches, unless the runs are short */
    struct am__staging *staging;
    size_t shape[AM_MAX_DIMS];
    ptrdiff_t strides[AM_MAX_DIMS];
};
