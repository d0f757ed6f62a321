/* Seeded types, operations and data, from which any rank can rebuild what any other passed. */
#pragma once

#include "allmesh.h"
#include "support/rng.h"

bool kind_reduces(am_kind kind);
bool kind_has_root(am_kind kind);

/* A type, and for a reduction an operation on it. Other kinds get opaque and packed types too. */
void random_type(struct rng *rng, am_kind kind, am_dtype *dtype, am_op *op);

/* For AM_SCALED_SUM. */
double factor_of(int rank);

/* Counts are in blocks. Data that is only moved (op 0) is noise, so that every bit is checked. */
void fill_input(void *data, size_t count, am_dtype dtype, am_op op, uint64_t seed, int rank);

/* The oracle's reduction of what fill_input gives ranks 0 to size - 1. */
void reduce_inputs(void *out, size_t count, am_dtype dtype, am_op op, uint64_t seed, int size);
