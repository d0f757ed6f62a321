/* The MLP block, cut by hidden features. A partial takes some columns of the first matrix and the
 * same rows of the second, so that only the block's output needs a collective. */
#pragma once

#include "layers.h"
#include "team.h"

struct mlp_partial {
    struct linear up;
    struct matrix down;
};

struct mlp {
    size_t width, hidden;
    struct norm norm;
    size_t held;
    struct mlp_partial partials[MLP_PARTIALS];
    float *bias;
};

/* Reads this rank's partials, and the small tensors that every rank needs. */
struct mlp load_mlp(struct weights *weights, int layer, size_t width, double epsilon,
                    const struct team *team);
void free_mlp(struct mlp *mlp);

/* Collective: out = down(gelu(up(norm(in)))), on every rank. */
void run_mlp(const struct mlp *mlp, struct team *team, const float *in, size_t tokens, float *out);
