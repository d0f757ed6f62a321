#include "attention.h"

#include <math.h>
#include <string.h>

static struct attention_partial load_partial(struct weights *weights, int layer, size_t width,
                                             am_range features, size_t positions)
{
    struct attention_partial partial = {.features = features.length};
    /* One stored matrix holds queries, keys and values side by side. */
    struct linear *thirds[] = {&partial.query, &partial.key, &partial.value};
    for (size_t i = 0; i < 3; i++) {
        am_range columns = {i * width + features.start, features.length};
        *thirds[i] = load_linear(weights, layer, "attn.c_attn", width, 3 * width, columns);
    }
    struct name output = tensor_name(layer, "attn.c_proj", "weight");
    partial.output = read_matrix(weights, output, width, width, 0, features);
    partial.keys = new_floats(positions * features.length);
    partial.values = new_floats(positions * features.length);
    return partial;
}

struct attention load_attention(struct weights *weights, int layer, const struct config *config,
                                size_t positions, const struct team *team)
{
    size_t width = config->width, head_width = width / config->heads;
    am_range own = own_partials(team, ATTENTION_PARTIALS);
    struct attention attention = {.width = width, .head_width = head_width, .held = own.length};
    attention.norm = load_norm(weights, layer, "ln_1", width, config->epsilon);
    const am_split whole_heads = {.granule = head_width};
    for (size_t i = 0; i < own.length; i++) {
        int index = (int)(own.start + i);
        am_range features;
        check(am_split_range(&whole_heads, width, ATTENTION_PARTIALS, index, &features), NULL);
        attention.partials[i] = load_partial(weights, layer, width, features, positions);
    }
    struct name bias = tensor_name(layer, "attn.c_proj", "bias");
    attention.bias = read_vector(weights, bias, width, all_of(width));
    return attention;
}

void free_attention(struct attention *attention)
{
    free_norm(&attention->norm);
    for (size_t i = 0; i < attention->held; i++) {
        struct attention_partial *partial = &attention->partials[i];
        free_linear(&partial->query);
        free_linear(&partial->key);
        free_linear(&partial->value);
        free(partial->keys);
        free(partial->values);
        free(partial->output.panels);
    }
    free(attention->bias);
}

static float dot(const float *a, const float *b, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void softmax(float *scores, size_t count)
{
    float highest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        highest = scores[i] > highest ? scores[i] : highest;
    for (size_t i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - highest);
        total += scores[i];
    }
    for (size_t i = 0; i < count; i++)
        scores[i] /= total;
}

/* Replaces one head's query with its mix of the first `seen` cached values. */
static void attend(const struct attention_partial *partial, am_range head, size_t seen,
                   float *query, float *scores)
{
    const float *keys = partial->keys + head.start, *values = partial->values + head.start;
    float scale = 1 / sqrtf((float)head.length);
    for (size_t at = 0; at < seen; at++)
        scores[at] = scale * dot(query, keys + at * partial->features, head.length);
    softmax(scores, seen);
    memset(query, 0, head.length * sizeof *query);
    for (size_t at = 0; at < seen; at++)
        for (size_t i = 0; i < head.length; i++)
            query[i] += scores[at] * values[at * partial->features + i];
}

static void run_partial(struct attention_partial *partial, size_t head_width, const float *in,
                        am_range span, float *out)
{
    size_t features = partial->features, tokens = span.length;
    float *queries = new_floats(tokens * features), *scores = new_floats(span.start + tokens);
    apply_linear(&partial->query, in, tokens, queries);
    apply_linear(&partial->key, in, tokens, partial->keys + span.start * features);
    apply_linear(&partial->value, in, tokens, partial->values + span.start * features);
    for (am_range head = {0, head_width}; head.start < features; head.start += head_width)
        for (size_t token = 0; token < tokens; token++)
            attend(partial, head, span.start + token + 1, queries + token * features + head.start,
                   scores);
    matmul(queries, tokens, &partial->output, out);
    free(scores);
    free(queries);
}

void run_attention(struct attention *attention, struct team *team, const float *in, am_range span,
                   float *out)
{
    size_t count = span.length * attention->width;
    float *partials = new_floats(attention->held * count);
    float *normed = out;
    normalize(&attention->norm, in, span.length, normed);
    for (size_t i = 0; i < attention->held; i++)
        run_partial(&attention->partials[i], attention->head_width, normed, span,
                    partials + i * count);
    sum_partials(team, partials, ATTENTION_PARTIALS, count, out);
    add_bias(out, span.length, attention->bias, attention->width);
    free(partials);
}
