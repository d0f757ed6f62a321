/* The loops that add terms to a superaccumulator. exact_kernels.c is built once for each
 * instruction set, and exact.c picks. */
#pragma once

#include "reduce/superaccumulator.h"

enum { AM__MOST_KERNEL_TERMS = 1 << 20 }; /* between two carries */

/* Adds a[i], or a[i] * b[i] unless b is NULL. Needs the default floating-point mode, and no
 * alignment. */
typedef void am__exact_kernel(struct am__superaccumulator *sum, am_dtype dtype, const char *a,
                              const char *b, size_t count);

am__exact_kernel am__exact_kernel_avx512, am__exact_kernel_avx2, am__exact_kernel_neon,
    am__exact_kernel_portable;
