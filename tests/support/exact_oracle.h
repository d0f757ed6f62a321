/* Exact sums in schoolbook big integers, which share no code with the library, and seeded terms
 * that are hard to sum. */
#pragma once

#include "allmesh.h"
#include "support/rng.h"

struct terms {
    am_dtype dtype; /* AM_F32 or AM_F64 */
    size_t count;
    char *a, *b; /* b is NULL for a sum */
};

/* The bits of the correctly rounded result. Needs the default floating-point mode. */
uint64_t exact_oracle(const struct terms *terms);

/* Of any range of exponents. Many cancel almost wholly or lie at a tie, and some have zeros,
 * infinities or NaNs. */
struct terms random_terms(struct rng *rng, size_t count);
/* Rounds the values to the type. */
struct terms given_terms(am_dtype dtype, const double *a, const double *b, size_t count);
void free_terms(struct terms *terms);
