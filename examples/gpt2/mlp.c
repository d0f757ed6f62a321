#include "mlp.h"

#include <math.h>

struct mlp load_mlp(struct weights *weights, int layer, size_t width, double epsilon,
                    const struct team *team)
{
    struct name down = tensor_name(layer, "mlp.c_proj", "weight");
    size_t hidden = length_of(weights, down, 0);
    am_range own = own_partials(team, MLP_PARTIALS);
    struct mlp mlp = {.width = width, .hidden = hidden, .held = own.length};
    mlp.norm = load_norm(weights, layer, "ln_2", width, epsilon);
    for (size_t i = 0; i < mlp.held; i++) {
        am_range features = balanced_share(hidden, MLP_PARTIALS, (int)(own.start + i));
        mlp.partials[i].up = load_linear(weights, layer, "mlp.c_fc", width, hidden, features);
        mlp.partials[i].down = read_matrix(weights, down, hidden, width, 0, features);
    }
    mlp.bias = read_vector(weights, tensor_name(layer, "mlp.c_proj", "bias"), width, all_of(width));
    return mlp;
}

void free_mlp(struct mlp *mlp)
{
    free_norm(&mlp->norm);
    for (size_t i = 0; i < mlp->held; i++) {
        free_linear(&mlp->partials[i].up);
        free(mlp->partials[i].down.panels);
    }
    free(mlp->bias);
}

/* GPT-2's x (1 + tanh u) / 2, as x / (1 + exp -2u), which is several times faster. */
static float gelu(float x)
{
    float u = (float)sqrt(2 / M_PI) * (x + 0.044715f * x * x * x);
    return x / (1 + expf(-2 * u));
}

static void run_partial(const struct mlp_partial *partial, const float *in, size_t tokens,
                        float *out)
{
    size_t count = tokens * partial->down.rows;
    float *hidden = new_floats(count);
    apply_linear(&partial->up, in, tokens, hidden);
    for (size_t i = 0; i < count; i++)
        hidden[i] = gelu(hidden[i]);
    matmul(hidden, tokens, &partial->down, out);
    free(hidden);
}

void run_mlp(const struct mlp *mlp, struct team *team, const float *in, size_t tokens, float *out)
{
    size_t count = tokens * mlp->width;
    float *partials = new_floats(mlp->held * count);
    float *normed = out;
    normalize(&mlp->norm, in, tokens, normed);
    for (size_t i = 0; i < mlp->held; i++)
        run_partial(&mlp->partials[i], normed, tokens, partials + i * count);
    sum_partials(team, partials, MLP_PARTIALS, count, out);
    add_bias(out, tokens, mlp->bias, mlp->width);
    free(partials);
}
