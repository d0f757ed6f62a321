/* The MLP block as a textbook has it: whole matrices, plain loops, double precision. */
#pragma once

#include "mlp.h"

/* The largest difference between `out` and the plain result of layer 0, over the plain result's
 * largest magnitude. Of `sizes` it uses only width and hidden. */
double error_against_reference(const char *path, const struct mlp *sizes, const float *in,
                               size_t tokens, const float *out);
