/* One rank's part of GPT-2: its share of its stage's layers, and of the vocabulary. */
#pragma once

#include "attention.h"
#include "mlp.h"

struct block {
    int layer;
    struct attention attention;
    struct mlp mlp;
};

struct model {
    struct config config;
    const am_place *place;
    struct team tensor;   /* the ranks that share this stage's layers */
    struct team pipeline; /* one rank of each stage, in order */
    am_range words;       /* this rank's share of the vocabulary */

    struct matrix embedding; /* first stage: [width][words] */
    float *positions;        /* first stage: [position][width] */

    struct block *blocks;
    size_t block_count;

    struct norm final_norm; /* last stage */
    struct matrix head;     /* last stage: [width][words]; may be the embedding itself */
    float *logits;          /* last stage: of the latest token, over the whole vocabulary */
};

/* Reads only this rank's tensors and slices, for sequences of up to `positions` tokens. */
struct model load_model(struct weights *weights, const struct config *config, size_t positions,
                        const am_place *place);
void free_model(struct model *model);

/* Collective over all ranks. Feeds the sequence's tokens in `span`, which follow those fed before,
 * and gives every rank the likeliest next token. */
int32_t next_token(struct model *model, const int32_t *sequence, am_range span);
