/* The attention block, cut by heads. A partial takes some heads' columns of the query, key and
 * value matrices, their part of the cache, and the same rows of the output matrix. */
#pragma once

#include "config.h"
#include "layers.h"
#include "team.h"

struct attention_partial {
    size_t features; /* of its heads, together */
    struct linear query, key, value;
    float *keys, *values; /* the cache: [position][features] */
    struct matrix output;
};

struct attention {
    size_t width, head_width;
    struct norm norm;
    size_t held;
    struct attention_partial partials[ATTENTION_PARTIALS];
    float *bias;
};

/* Reads this rank's partials, and makes a cache for `positions` tokens. */
struct attention load_attention(struct weights *weights, int layer, const struct config *config,
                                size_t positions, const struct team *team);
void free_attention(struct attention *attention);

/* Collective. `span` tells the positions of the tokens in `in`; earlier ones are in the cache. */
void run_attention(struct attention *attention, struct team *team, const float *in, am_range span,
                   float *out);
