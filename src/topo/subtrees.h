/* Which subtrees of the fixed reduction tree a group of ranks holds. Each rank has a run of the
 * tree's leaves: one leaf, or in a reduction over parts any number. A group's subtrees are the
 * largest that lie wholly in its ranks' runs, and it sends one partial for each. */
#pragma once

#include <stdint.h>

struct am__run {
    int first, count, rank;
};

struct am__runs {
    const struct am__run *list; /* in the tree's order, with no gap and none empty */
    int count, leaves;
};

/* Some neighbouring groups, the children. */
struct am__groups {
    const struct am__runs *runs;
    const uint16_t *group_of; /* by rank, and below the number of ranks; NULL: each is a group */
    int first_child, children;
};

struct am__subtree {
    int first, leaves;
    int child, index; /* among that child's subtrees */
};

/* Sets each child's count, and returns the highest of any group, child or not. */
int am__count_subtrees(const struct am__groups *groups, int ranks, int *counts);

/* Lists those of all children, in the tree's order. */
void am__list_subtrees(const struct am__groups *groups, struct am__subtree *subtrees);
