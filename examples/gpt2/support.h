/* Small things that several files here need. */
#pragma once

#include "example.h"

/* Starts on a cache line, is not zeroed, and is released with free(). */
float *new_floats(size_t count);

void add_to(float *sum, const float *term, size_t count);
am_range balanced_share(size_t length, int parts, int index);
double seconds_now(void);

/* Evenly spread over [-1, 1), and the same on every machine. */
float seeded_value(uint64_t seed, uint64_t index);

/* XXH3's 128 bits of the values' bytes. */
struct digest {
    char hex[33];
};

struct digest digest_of(const float *values, size_t count);
