/* XXH3: of 128 bits for chunks, and of 64 for stored forms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct am__digest {
    uint64_t low, high;
};

struct am__digest am__digest(const void *data, size_t bytes);
uint64_t am__checksum(const void *data, size_t bytes);

static inline bool am__same_digest(struct am__digest a, struct am__digest b)
{
    return a.low == b.low && a.high == b.high;
}
