/* Matrix products whose bits depend on nothing but the operands.
 *
 * Each output is one running sum over the rows of the weights, in order, with no fused
 * multiply-add. Vector lanes hold different outputs and are never added to each other. So cutting
 * the columns over ranks, batching tokens or changing the instruction set changes no bit. */
#pragma once

#include <stddef.h>

enum { PANEL = 32 };

/* Stored as panels of PANEL columns, so that a product reads memory front to back. */
struct matrix {
    size_t rows, columns;
    float *panels;
};

/* The caller sets every element, and frees `panels`. */
struct matrix new_matrix(size_t rows, size_t columns);

static inline float *matrix_at(const struct matrix *matrix, size_t row, size_t column)
{
    return matrix->panels + (column / PANEL * matrix->rows + row) * PANEL + column % PANEL;
}

/* The width of the panel that starts at this column: the last may be narrow. */
static inline size_t panel_width(const struct matrix *matrix, size_t column)
{
    return matrix->columns - column < PANEL ? matrix->columns - column : PANEL;
}

/* out[tokens][columns] = in[tokens][rows] x weights */
void matmul(const float *in, size_t tokens, const struct matrix *weights, float *out);

const char *matmul_instructions(void); /* "avx512", "avx2" or "baseline" */
