/* The rules of docs/reductions.md, one element at a time. Shares no code with the library. */
#pragma once

#include "allmesh/dtype.h"

bool oracle_defined(am_dtype dtype, am_op op);

/* Needs the default floating-point mode. Only AM_SCALED_SUM reads `factors`. `out` may be one of
 * the inputs, and nothing needs alignment. */
void oracle_reduce(const void *const *inputs, const double *factors, int parts, void *out,
                   size_t count, am_dtype dtype, am_op op);

void oracle_identity(void *element, am_dtype dtype, am_op op);

/* An element of a numeric type. */
double oracle_value(const void *data, size_t index, am_dtype dtype);

/* Between two float types, or from any numeric type to itself. */
void oracle_convert(am_dtype to_type, void *to, am_dtype from_type, const void *from, size_t count);

/* Seeded elements of a numeric type. Floats differ in magnitude, so the order of a sum shows, and
 * a few are NaNs with payloads, infinities, signed zeros, subnormals or huge. Integers include the
 * extremes, and bools values other than 0 and 1. */
void oracle_fill(void *data, size_t count, am_dtype dtype, uint64_t seed);
