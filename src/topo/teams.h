/* A communicator's ranks as a hierarchy of teams. A team of level 1 is up to 8 ranks, and one of a
 * higher level is up to 8 teams of the level below, its children. The lower levels lie within a
 * host and follow its caches and NUMA nodes; the others join hosts. Level 0 is the ranks
 * themselves. Every rank derives the same hierarchy. It is arithmetic alone. */
#pragma once

#include <stdint.h>

#include "os/cpu.h"
#include "topo/subtrees.h"

enum { AM__MOST_TEAMMATES = 8, AM__MOST_LEVELS = 16 };

struct am__place {
    int host;
    struct am__domain domain;
};

struct am__team {
    uint16_t leader; /* the rank of its first child's leader */
    uint16_t parent, first_child, children;
};

/* A rank's own team at one level. */
struct am__level {
    int team, children;
    int own_child; /* the one that has this rank */
    int subtree_count;
    struct am__subtree *subtrees;           /* of all children, in the tree's order */
    int child_subtrees[AM__MOST_TEAMMATES]; /* how many of them each child has */
};

struct am__teams {
    int size;
    int top, host_level; /* the level of all ranks, and that at which a team is a host */
    int hosts, own_host, largest_host;
    int most_subtrees; /* of any one team */
    bool is_copy;      /* which owns only its subtrees */
    struct am__team *at[AM__MOST_LEVELS];
    struct am__level own[AM__MOST_LEVELS]; /* from level 1 on */
    uint16_t *position;                    /* by rank, in level 0 */
    uint16_t *spread; /* all ranks, in an order in which neighbours share few teams */
};

/* NULL: out of memory. */
struct am__teams *am__teams_create(const struct am__place *places, int size, int rank);
void am__teams_destroy(struct am__teams *teams);

/* The same teams with the subtrees of other leaves than the ranks. It must not outlive them. */
struct am__teams *am__teams_with_runs(const struct am__teams *teams, int rank,
                                      const struct am__runs *runs);

/* Data that is bound for one rank, or comes from it, has a holder in every team: that rank if it is
 * a member, and otherwise the member that is numbered like it. A team's holder also holds the data
 * for its own child. A route names the rank, and `turn` spreads its data over a larger team. */
struct am__route {
    unsigned turn;
    uint8_t child[AM__MOST_LEVELS],
        children[AM__MOST_LEVELS]; /* of the rank's team at each level */
    uint16_t team[AM__MOST_LEVELS];
};

void am__route_to(struct am__route *route, const struct am__teams *teams, int rank, unsigned turn);

/* The child that has the holder, in a team of that many at that level. */
static inline int am__holding_child(const struct am__route *route, int level, int children)
{
    unsigned like = route->children[level], child = route->child[level];
    return (int)(like == (unsigned)children ? child
                                            : (child + like * route->turn) % (unsigned)children);
}

int am__holder(const struct am__teams *teams, const struct am__route *route, int level, int team);

/* The holder in one child of this rank's own team. */
static inline int am__holder_in_child(const struct am__teams *teams, const struct am__route *route,
                                      int level, int child)
{
    return am__holder(teams, route, level - 1,
                      teams->at[level][teams->own[level].team].first_child + child);
}

static inline int am__leader_of_child(const struct am__teams *teams, int level, int child)
{
    return teams->at[level - 1][teams->at[level][teams->own[level].team].first_child + child]
        .leader;
}

/* Deals things out to ranks, such that the children of every team get equally many. */
int am__dealt_to(const struct am__teams *teams, size_t index);
