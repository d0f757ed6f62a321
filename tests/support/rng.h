/* A seeded random number generator. Ranks that start from one seed, and draw alike, agree without
 * talking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct rng {
    uint64_t state;
};

/* SplitMix64, for which neighbouring seeds are as good as any. */
static inline uint64_t random_bits(struct rng *rng)
{
    uint64_t bits = rng->state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

/* From 0 to bound - 1. */
static inline int random_below(struct rng *rng, int bound)
{
    return (int)((random_bits(rng) >> 32) * (uint64_t)bound >> 32);
}

static inline bool one_in(struct rng *rng, int bound)
{
    return random_below(rng, bound) == 0;
}

static inline void fill_with_noise(void *data, size_t bytes, uint64_t seed)
{
    struct rng rng = {seed};
    for (size_t at = 0; at < bytes; at += sizeof seed) {
        uint64_t bits = random_bits(&rng);
        memcpy((char *)data + at, &bits, bytes - at < sizeof bits ? bytes - at : sizeof bits);
    }
}
