#include "topo/subtrees.h"

#include <stdbool.h>
#include <string.h>

#include "allmesh/comm.h"
#include "util/fixed_tree.h"

struct walk {
    int next_run;
    int first, leaves; /* of the subtree at hand */
    int group, end;    /* that holds it, and where that group's leaves are next interrupted */
};

static int group_of_run(const struct am__groups *groups, int run)
{
    int rank = groups->runs->list[run].rank;
    return groups->group_of ? groups->group_of[rank] : rank;
}

static bool next_subtree(const struct am__groups *groups, struct walk *walk)
{
    const struct am__runs *runs = groups->runs;
    walk->first += walk->leaves;
    if (walk->first == runs->leaves)
        return false;
    if (walk->first == walk->end) {
        walk->group = group_of_run(groups, walk->next_run);
        while (walk->next_run < runs->count && group_of_run(groups, walk->next_run) == walk->group)
            walk->end += runs->list[walk->next_run++].count;
    }
    walk->leaves = am__largest_subtree(walk->first, walk->end, runs->leaves);
    return true;
}

int am__count_subtrees(const struct am__groups *groups, int ranks, int *counts)
{
    int all[AM_MAX_RANKS], most = 0;
    memset(all, 0, (size_t)ranks * sizeof *all);
    for (struct walk walk = {0}; next_subtree(groups, &walk);)
        most += ++all[walk.group] > most;
    memcpy(counts, all + groups->first_child, (size_t)groups->children * sizeof *all);
    return most;
}

void am__list_subtrees(const struct am__groups *groups, struct am__subtree *subtrees)
{
    int listed[AM_MAX_RANKS];
    memset(listed, 0, (size_t)groups->children * sizeof *listed);
    for (struct walk walk = {0}; next_subtree(groups, &walk);) {
        int child = walk.group - groups->first_child;
        if (child >= 0 && child < groups->children)
            *subtrees++ = (struct am__subtree){walk.first, walk.leaves, child, listed[child]++};
    }
}
