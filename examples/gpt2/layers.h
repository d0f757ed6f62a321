/* The small layers that attention and the MLP are made of. Activations are [tokens][features]. */
#pragma once

#include "weights.h"

#define DEFAULT_EPSILON 1e-5

struct norm {
    size_t width;
    double epsilon;
    float *gain, *bias;
};

struct norm load_norm(struct weights *weights, int layer, const char *module, size_t width,
                      double epsilon);
void free_norm(struct norm *norm);
void normalize(const struct norm *norm, const float *in, size_t tokens, float *out);

/* Some of a linear layer's output features. GPT-2 stores its weights as [inputs][outputs]. */
struct linear {
    struct matrix matrix;
    float *bias;
};

struct linear load_linear(struct weights *weights, int layer, const char *module, size_t inputs,
                          size_t outputs, am_range share);
void free_linear(struct linear *linear);
void apply_linear(const struct linear *linear, const float *in, size_t tokens, float *out);

void add_bias(float *values, size_t tokens, const float *bias, size_t width);
