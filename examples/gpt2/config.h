/* The model's sizes: from its tensors, and what they cannot tell from config.json beside them. */
#pragma once

#include "weights.h"

struct config {
    size_t vocabulary, positions, width, heads;
    int layers;
    double epsilon;
};

struct config read_config(const struct weights *weights);
