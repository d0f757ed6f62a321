/* Folding words into a signature. It guards against mistakes, not against an adversary. */
#pragma once

#include <stdint.h>

/* One-to-one in either argument, so sequences that differ in one word never collide. */
static inline uint64_t am__fold(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 29;
}
