#include "support/inputs.h"

#include <stdlib.h>

#include "support/job.h"
#include "support/oracle.h"

bool kind_reduces(am_kind kind)
{
    return kind == AM_ALL_REDUCE || kind == AM_REDUCE || kind == AM_REDUCE_SCATTER;
}

bool kind_has_root(am_kind kind)
{
    return kind == AM_REDUCE || kind == AM_GATHER || kind == AM_SCATTER || kind == AM_BROADCAST;
}

void random_type(struct rng *rng, am_kind kind, am_dtype *dtype, am_op *op)
{
    /* Some are wider than the smallest chunk. */
    static const am_dtype unusual[] = {AM_OPAQUE(3), AM_OPAQUE(12), AM_OPAQUE(100),
                                       AM_PACKED(32, 18), AM_PACKED(256, 144)};
    if (!kind_reduces(kind)) {
        *dtype = one_in(rng, 3) ? unusual[random_below(rng, COUNT(unusual))]
                                : (am_dtype)AM_F16 + random_below(rng, AM_BOOL);
        *op = 0;
        return;
    }
    do {
        *dtype = AM_F16 + random_below(rng, AM_BOOL);
        *op = AM_SUM + random_below(rng, AM_MAXIMUM);
    } while (!oracle_defined(*dtype, *op));
}

double factor_of(int rank)
{
    return (rank % 2 ? -0.3 : 0.7) * (rank + 1);
}

void fill_input(void *data, size_t count, am_dtype dtype, am_op op, uint64_t seed, int rank)
{
    seed = seed * MOST_RANKS + rank;
    if (op)
        oracle_fill(data, count, dtype, seed);
    else
        fill_with_noise(data, count * am_dtype_size(dtype), seed);
}

void reduce_inputs(void *out, size_t count, am_dtype dtype, am_op op, uint64_t seed, int size)
{
    const void *inputs[MOST_RANKS];
    double factors[MOST_RANKS];
    size_t bytes = count * am_dtype_size(dtype);
    char *memory = allocate(size * bytes);
    for (int rank = 0; rank < size; rank++) {
        fill_input(memory + rank * bytes, count, dtype, op, seed, rank);
        inputs[rank] = memory + rank * bytes;
        factors[rank] = factor_of(rank);
    }
    oracle_reduce(inputs, factors, size, out, count, dtype, op);
    free(memory);
}
