/* The reductions behind the table of result bits. This uses only the release's public interface.
 * The stored table depends on every input here, so they must never change. */
#pragma once

#include <allmesh.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/rng.h"

enum { LENGTHS = 4, LONGEST = 100003, BUFFER_BYTES = 8 * LONGEST };
static const size_t lengths[LENGTHS] = {1, 37, 2053, LONGEST};

/* Random bits make floats so unlike in size that the order of a sum would rarely show. So most get
 * an exponent near that of 1; an eighth are tiny or subnormal, and an eighth stay as they are. */
static inline uint64_t tame_float(uint64_t bits, size_t index, am_dtype dtype)
{
    static const int exponent_bits[] = {[AM_F16] = 5,  [AM_BF16] = 8,    [AM_F32] = 8,
                                        [AM_F64] = 11, [AM_F8_E4M3] = 4, [AM_F8_E5M2] = 5};
    int shift = 8 * (int)am_dtype_size(dtype) - 1 - exponent_bits[dtype];
    uint64_t ones = ((uint64_t)1 << exponent_bits[dtype]) - 1, spread = bits >> shift & 3;
    uint64_t exponent = index % 8 == 6 ? spread : ones / 2 - 2 + spread;
    return index % 8 == 7 ? bits : (bits & ~(ones << shift)) | exponent << shift;
}

/* Fills BUFFER_BYTES at most. Shorter reductions take a prefix. */
static inline void make_input(char *in, am_dtype dtype, int rank)
{
    struct rng rng = {dtype << 32 | (uint64_t)rank};
    size_t width = am_dtype_size(dtype);
    for (size_t i = 0; i < LONGEST; i++) {
        uint64_t bits = random_bits(&rng);
        if (dtype <= AM_F8_E5M2)
            bits = tame_float(bits, i, dtype);
        if (dtype == AM_BOOL)
            bits %= 3;
        memcpy(in + i * width, &bits, width);
    }
}

static inline am_call reduction(am_comm *comm, char *in, char *out, size_t length, am_dtype dtype,
                                am_op op)
{
    return (am_call){.struct_size = sizeof(am_call),
                     .kind = AM_ALL_REDUCE,
                     .op = op,
                     .in = am_vector(in, length, dtype),
                     .out = am_vector(out, length, dtype),
                     .factor = 0.7 - am_rank(comm)};
}

static inline unsigned digest_of(const am_tensor *vector)
{
    return (unsigned)XXH3_64bits(vector->data, am_tensor_bytes(vector));
}
