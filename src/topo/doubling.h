/* Who talks to whom in recursive doubling, for any number of ranks and any hosts. It follows the
 * fixed reduction tree from the nearest ranks outward, so a host combines what it can before
 * anything leaves it.
 *
 * A subtree on one host gathers at its first rank. Above that, two subtrees exchange what they
 * hold, pair by pair, which doubles the ranks that hold it. Ranks that find no partner wait, and
 * get the result down a binomial tree. */
#pragma once

#include <stdbool.h>

#include "topo/hosts.h"

struct am__doubling_step {
    int to, from;
    bool final; /* what is received is the whole, not another subtree's part */
};

/* Returns the number of the rank's steps. */
int am__doubling(struct am__doubling_step *steps, const struct am__peer_info *peers, int size,
                 int rank);
