/* Reading GPT-2's tensors, whole or in slices. Names leave out the "transformer." prefix that some
 * files have. Each read states the whole shape that it expects, and fails on any other. */
#pragma once

#include "matmul.h"
#include "support.h"

struct weights {
    const char *path;
    am_checkpoint *checkpoint;
    size_t bytes_read;
    float *scratch;
    size_t scratch_count;
};

struct name {
    char text[96];
};

/* "h.3.mlp.c_fc.bias", from 3, "mlp.c_fc" and "bias"; a negative layer leaves out "h.3.". */
struct name tensor_name(int layer, const char *module, const char *field);

struct weights open_weights(const char *path);
void close_weights(struct weights *weights);

bool has_tensor(const struct weights *weights, struct name name);
size_t length_of(const struct weights *weights, struct name name, int dim);

float *read_vector(struct weights *weights, struct name name, size_t length, am_range range);

/* Some rows of a rows x columns tensor, as stored. */
float *read_rows(struct weights *weights, struct name name, size_t rows, size_t columns,
                 am_range range);

/* `range` along `dim` of a rows x columns tensor, ready for matmul. */
struct matrix read_matrix(struct weights *weights, struct name name, size_t rows, size_t columns,
                          int dim, am_range range);

/* A range of the stored rows becomes the matrix's columns. */
struct matrix read_transposed(struct weights *weights, struct name name, size_t rows,
                              size_t columns, am_range range);

static inline am_range all_of(size_t length)
{
    return (am_range){0, length};
}
