/* The shape of the fixed reduction tree (docs/reductions.md). Its subtrees are the runs of 2^k
 * ranks that start at a multiple of 2^k, cut off at the last rank. */
#pragma once

#include "util/compiler.h"

/* The ranks in the largest subtree that starts at `first` and ends at `end` or before. */
static inline int am__largest_subtree(int first, int end, int size)
{
    int aligned = first ? first & -first : size;
    int ranks = end == size ? end - first : am__top_bit(end - first);
    return ranks < aligned ? ranks : aligned;
}
