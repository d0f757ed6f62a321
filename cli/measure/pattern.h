/* The data. An input repeats its rank's short pattern from a phase that moves with each call, so
 * writing or checking a buffer touches little other memory. Reductions are worked out here, apart
 * from the library, on small whole numbers that give the same result in any order. */
#pragma once

#include <allmesh.h>

/* A prime number of cache lines, so that a misplaced chunk of 2^k bytes shows. */
enum { CACHE_LINE = 64, PERIOD = 31 * CACHE_LINE };

/* Two periods, so that one can be read from any phase. */
struct pattern {
    _Alignas(CACHE_LINE) unsigned char bytes[2 * PERIOD];
};

struct recipe {
    am_dtype dtype;
    am_op op;
    int ranks;
};

void pattern_of_rank(struct pattern *pattern, const struct recipe *recipe, int rank);
void pattern_of_reduction(struct pattern *pattern, const struct recipe *recipe);

void pattern_write(const struct pattern *pattern, size_t phase, char *buffer, size_t bytes);

/* The offset of the first byte that differs, or `bytes`. */
size_t pattern_compare(const struct pattern *pattern, size_t phase, const char *buffer,
                       size_t bytes);
