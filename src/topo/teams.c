#include "topo/teams.h"

#include <stdlib.h>

#include "allmesh/comm.h"
#include "util/compiler.h"

enum { HOST, NODE, CACHE, KEYS };

/* Sorted by its keys, ranks that share a host, a node or a cache are neighbours. */
struct entry {
    int keys[KEYS], rank;
};

static int compare_entries(const void *one, const void *other)
{
    const struct entry *a = one, *b = other;
    for (int key = 0; key < KEYS; key++)
        if (a->keys[key] != b->keys[key])
            return a->keys[key] - b->keys[key];
    return a->rank - b->rank;
}

static bool share_keys(const struct entry *a, const struct entry *b, int keys)
{
    for (int key = 0; key < keys; key++)
        if (a->keys[key] != b->keys[key])
            return false;
    return true;
}

/* Replaces each key by the lowest rank that shares it, so that teams follow the order of ranks
 * wherever they can. That keeps the subtrees of the fixed tree whole. */
static void sort_entries(struct entry *entries, int size)
{
    qsort(entries, (size_t)size, sizeof *entries, compare_entries);
    for (int key = KEYS - 1; key >= 0; key--) {
        for (int start = 0, end = 0; start < size; start = end) {
            int lowest = entries[start].rank;
            for (; end < size && share_keys(&entries[start], &entries[end], key + 1); end++)
                lowest = entries[end].rank < lowest ? entries[end].rank : lowest;
            for (int i = start; i < end; i++)
                entries[i].keys[key] = lowest;
        }
    }
    qsort(entries, (size_t)size, sizeof *entries, compare_entries);
}

/* Adds a level that joins neighbouring teams with equal keys, unless there are none. `count` is of
 * the teams at the top. False: out of memory. */
static bool add_level(struct am__teams *teams, const struct entry *entries, int keys, int *count)
{
    AM__ASSUME(*count > 0);
    struct am__team *below = teams->at[teams->top], *level = calloc((size_t)*count, sizeof *level);
    if (!level)
        return false;
    int added = 0;
    for (int child = 0; child < *count; child++) {
        struct am__team *last = added ? &level[added - 1] : NULL;
        if (!last || last->children == AM__MOST_TEAMMATES ||
            !share_keys(&entries[teams->position[last->leader]],
                        &entries[teams->position[below[child].leader]], keys))
            level[added++] = (struct am__team){below[child].leader, .first_child = (uint16_t)child};
        level[added - 1].children++;
        below[child].parent = (uint16_t)(added - 1);
    }
    if (added == *count)
        free(level);
    else
        teams->at[++teams->top] = level;
    *count = added;
    return true;
}

static bool add_levels(struct am__teams *teams, const struct entry *entries)
{
    int count = teams->size;
    for (int keys = KEYS; keys >= 0; keys--) {
        for (int before = 0; before != count;) {
            before = count;
            if (!add_level(teams, entries, keys, &count))
                return false;
        }
        if (keys == HOST + 1) {
            teams->host_level = teams->top;
            teams->hosts = count;
        }
    }
    return true;
}

/* Finds the subtrees of the own team's children, given each rank's team at the level below. */
static bool find_subtrees(struct am__teams *teams, int level, const struct am__runs *runs,
                          const uint16_t *team_of)
{
    struct am__level *own = &teams->own[level];
    int first_child = teams->at[level][own->team].first_child;
    struct am__groups groups = {runs, team_of, first_child, own->children};
    int most = am__count_subtrees(&groups, teams->size, own->child_subtrees);
    teams->most_subtrees = most > teams->most_subtrees ? most : teams->most_subtrees;
    for (int child = 0; child < own->children; child++)
        own->subtree_count += own->child_subtrees[child];
    own->subtrees = malloc((size_t)(own->subtree_count + 1) * sizeof *own->subtrees);
    if (own->subtrees)
        am__list_subtrees(&groups, own->subtrees);
    return own->subtrees;
}

static void measure_hosts(struct am__teams *teams, const uint16_t *host_of, int rank)
{
    int ranks[AM_MAX_RANKS] = {0};
    teams->own_host = host_of[rank];
    for (int other = 0; other < teams->size; other++)
        teams->largest_host += ++ranks[host_of[other]] > teams->largest_host;
}

static bool describe_own_teams(struct am__teams *teams, int rank, const struct am__runs *runs)
{
    uint16_t team_of[AM_MAX_RANKS] = {0};
    for (int other = 0; other < teams->size; other++)
        team_of[other] = teams->position[other];
    for (int level = 1;; level++) {
        if (level - 1 == teams->host_level)
            measure_hosts(teams, team_of, rank);
        if (level > teams->top)
            return true;
        int index = teams->at[level - 1][team_of[rank]].parent;
        const struct am__team *team = &teams->at[level][index];
        teams->own[level] = (struct am__level){index, team->children,
                                               .own_child = team_of[rank] - team->first_child};
        if (!find_subtrees(teams, level, runs, team_of))
            return false;
        for (int other = 0; other < teams->size; other++)
            team_of[other] = teams->at[level - 1][team_of[other]].parent;
    }
}

/* Orders the ranks by their places in their teams, as digits of which the top one turns fastest.
 * Adding it to the others makes those turn too. */
static void spread_ranks(struct am__teams *teams, struct entry *entries)
{
    for (int rank = 0; rank < teams->size; rank++) {
        struct am__route route;
        am__route_to(&route, teams, rank, 0);
        entries[rank] = (struct entry){.rank = rank};
        for (int level = 1; level <= teams->top; level++) {
            int children = route.children[level];
            int skew = level < teams->top ? children - route.child[teams->top] % children : 0;
            int *key = &entries[rank].keys[level * KEYS / AM__MOST_LEVELS];
            *key = *key * AM__MOST_TEAMMATES + (route.child[level] + skew) % children;
        }
    }
    qsort(entries, (size_t)teams->size, sizeof *entries, compare_entries);
    for (int i = 0; i < teams->size; i++)
        teams->spread[i] = (uint16_t)entries[i].rank;
}

static bool build(struct am__teams *teams, const struct am__place *places, int rank)
{
    struct entry entries[AM_MAX_RANKS];
    struct am__run runs[AM_MAX_RANKS];
    for (int i = 0; i < teams->size; i++)
        entries[i] =
            (struct entry){{places[i].host, places[i].domain.node, places[i].domain.cache}, i};
    sort_entries(entries, teams->size);
    for (int i = 0; i < teams->size; i++) {
        teams->at[0][i].leader = (uint16_t)entries[i].rank;
        teams->position[entries[i].rank] = (uint16_t)i;
        runs[i] = (struct am__run){i, 1, i};
    }
    if (!add_levels(teams, entries) ||
        !describe_own_teams(teams, rank, &(struct am__runs){runs, teams->size, teams->size}))
        return false;
    spread_ranks(teams, entries);
    return true;
}

struct am__teams *am__teams_create(const struct am__place *places, int size, int rank)
{
    struct am__teams *teams = calloc(1, sizeof *teams);
    if (!teams)
        return NULL;
    teams->size = size;
    teams->at[0] = calloc((size_t)size, sizeof *teams->at[0]);
    teams->position = calloc((size_t)size, sizeof *teams->position);
    teams->spread = calloc((size_t)size, sizeof *teams->spread);
    if (teams->at[0] && teams->position && teams->spread && build(teams, places, rank))
        return teams;
    am__teams_destroy(teams);
    return NULL;
}

struct am__teams *am__teams_with_runs(const struct am__teams *teams, int rank,
                                      const struct am__runs *runs)
{
    struct am__teams *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *teams;
    copy->is_copy = true;
    copy->most_subtrees = 0;
    for (int level = 0; level <= copy->top; level++)
        copy->own[level].subtrees = NULL;
    if (describe_own_teams(copy, rank, runs))
        return copy;
    am__teams_destroy(copy);
    return NULL;
}

void am__teams_destroy(struct am__teams *teams)
{
    if (!teams)
        return;
    for (int level = 0; level <= teams->top; level++)
        free(teams->own[level].subtrees);
    if (!teams->is_copy) {
        for (int level = 0; level <= teams->top; level++)
            free(teams->at[level]);
        free(teams->position);
        free(teams->spread);
    }
    free(teams);
}

void am__route_to(struct am__route *route, const struct am__teams *teams, int rank, unsigned turn)
{
    route->turn = turn;
    route->team[0] = teams->position[rank];
    for (int level = 1; level <= teams->top; level++) {
        route->team[level] = teams->at[level - 1][route->team[level - 1]].parent;
        const struct am__team *team = &teams->at[level][route->team[level]];
        route->child[level] = (uint8_t)(route->team[level - 1] - team->first_child);
        route->children[level] = (uint8_t)team->children;
    }
}

int am__holder(const struct am__teams *teams, const struct am__route *route, int level, int team)
{
    for (; level > 0; level--) {
        const struct am__team *at = &teams->at[level][team];
        team = at->first_child + am__holding_child(route, level, at->children);
    }
    return teams->at[0][team].leader;
}

int am__dealt_to(const struct am__teams *teams, size_t index)
{
    size_t child = 0, siblings = 1;
    int team = 0;
    for (int level = teams->top; level > 0; level--) {
        const struct am__team *at = &teams->at[level][team];
        /* Siblings start far apart, so that a few things have different holders too. */
        child = (index + child * am__max(at->children / siblings, 1)) % at->children;
        siblings = at->children;
        index /= at->children;
        team = at->first_child + (int)child;
    }
    return teams->at[0][team].leader;
}
