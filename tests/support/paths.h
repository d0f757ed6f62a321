/* Proof that a sweep went through the algorithms that it is meant to cover. */
#pragma once

#include "allmesh.h"

/* Sets of paths are masks of these, which copy, and of their ZERO_COPY twins. */
enum {
    LOCAL = 1 << 0,
    ONE_SHOT = 1 << 1,
    TWO_SHOT = 1 << 2,
    DIRECT = 1 << 3,
    EAGER = 1 << 4,
    RENDEZVOUS = 1 << 5,
    BINOMIAL = 1 << 6
};
#define ZERO_COPY(paths) ((paths) << 8)

/* The path of the last call that succeeded. */
unsigned last_path(const am_comm *comm);

void check_paths(unsigned taken, unsigned wanted);
