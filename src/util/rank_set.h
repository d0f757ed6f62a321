/* A set of a communicator's ranks. Start from {0}. */
#pragma once

#include "allmesh/comm.h"

enum { AM__RANK_WORDS = AM_MAX_RANKS / 64 };

struct am__rank_set {
    uint64_t words[AM__RANK_WORDS];
};

static inline bool am__has_rank(const struct am__rank_set *set, int rank)
{
    return set->words[rank / 64] >> rank % 64 & 1;
}

static inline void am__add_rank(struct am__rank_set *set, int rank)
{
    set->words[rank / 64] |= UINT64_C(1) << rank % 64;
}

static inline void am__remove_rank(struct am__rank_set *set, int rank)
{
    set->words[rank / 64] &= ~(UINT64_C(1) << rank % 64);
}

static inline int am__count_ranks(const struct am__rank_set *set)
{
    int count = 0;
    for (int word = 0; word < AM__RANK_WORDS; word++)
        count += __builtin_popcountll(set->words[word]);
    return count;
}
