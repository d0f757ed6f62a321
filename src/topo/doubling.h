/* Who talks to whom in recursive doubling, for any number of members. It pairs neighbours first, as
 * the fixed reduction tree does.
 *
 * Two subtrees exchange what they hold, pair by pair, which doubles the members that hold it.
 * Members that find no partner wait, and get the result down a binomial tree. */
#pragma once

#include <stdbool.h>

#include "topo/hosts.h"

struct am__doubling_step {
    int to, from;
    bool final; /* what is received is the whole, not another subtree's part */
};

/* Returns the number of the member's steps. */
int am__doubling(struct am__doubling_step *steps, int size, int member);
