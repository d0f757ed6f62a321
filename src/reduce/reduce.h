/* Reducing buffers element by element, on the best kernels that this CPU runs. The parts, one
 * for each rank, are always combined in the same pairwise tree, so the result's bits never vary. */
#pragma once

#include "allmesh/dtype.h"

struct am__reduction {
    am_dtype dtype;
    am_op op;                      /* am__can_reduce(dtype, op) holds, unless there is a combiner */
    int parts;                     /* 1 to 65,536 */
    const double *factors;         /* AM_SCALED_SUM: one for each part */
    struct am__combiner *combiner; /* in place of the kernels; am__reduce takes none */
};

/* Combines inputs[0..parts) by the fixed tree. Nothing needs alignment, no byte outside the
 * buffers is touched, and `out` may be one of the inputs. */
void am__reduce(const struct am__reduction *reduction, const void *const *inputs, void *out,
                size_t count);

/* For tests: the kernel sets that this CPU runs, best first, NULL past the last; and a switch to
 * one of them, while no reduction runs. */
const char *am__kernel_set_name(int index);
bool am__use_kernel_set(const char *name);
