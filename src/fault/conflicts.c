#include "fault/conflicts.h"

struct graph {
    struct am__rank_set group;
    const struct am__rank_set *cuts;
    int size, dropped;
    int conflicts[AM_MAX_RANKS]; /* of each rank in the group, with others in it */
};

static void count_conflicts(struct graph *graph)
{
    for (int one = 0; one < graph->size; one++) {
        for (int word = 0; am__has_rank(&graph->group, one) && 64 * word < graph->size; word++) {
            for (uint64_t bits = graph->cuts[one].words[word] & graph->group.words[word]; bits;
                 bits &= bits - 1) {
                graph->conflicts[one]++;
                graph->conflicts[64 * word + __builtin_ctzll(bits)]++;
            }
        }
    }
}

static void drop(struct graph *graph, int dropped)
{
    graph->conflicts[dropped] = 0;
    graph->dropped++;
    am__remove_rank(&graph->group, dropped);
    for (int rank = 0; rank < graph->size; rank++)
        if (am__has_rank(&graph->group, rank))
            graph->conflicts[rank] -= am__has_rank(&graph->cuts[rank], dropped) +
                                      am__has_rank(&graph->cuts[dropped], rank);
}

/* The rank with the most conflicts, and of equals the higher, among those of a host or of all. */
static int worst_rank(const struct graph *graph, const struct am__peer_info *peers, int host)
{
    int worst = AM__NOBODY;
    for (int rank = 0, most = 1; rank < graph->size; rank++) {
        if (graph->conflicts[rank] >= most && (host == AM__NOBODY || peers[rank].host == host)) {
            most = graph->conflicts[rank];
            worst = rank;
        }
    }
    return worst;
}

/* The host whose ranks have the most conflicts on average. Of two that are cut apart, that is the
 * smaller. */
static int worst_host(const struct graph *graph, const struct am__peer_info *peers)
{
    int conflicts[AM_MAX_RANKS] = {0}, ranks[AM_MAX_RANKS] = {0}, worst = AM__NOBODY;
    for (int rank = 0; rank < graph->size; rank++) {
        conflicts[peers[rank].host] += graph->conflicts[rank];
        ranks[peers[rank].host] += am__has_rank(&graph->group, rank);
    }
    for (int host = 0; host < AM_MAX_RANKS; host++)
        if (conflicts[host] > 0 &&
            (worst == AM__NOBODY ||
             (int64_t)conflicts[host] * ranks[worst] >= (int64_t)conflicts[worst] * ranks[host]))
            worst = host;
    return worst;
}

/* Going by ranks alone suits trouble in one process. But between two hosts it would take ranks from
 * both, and could lose the majority. So both ways are tried. */
int am__drop_conflicts(struct am__rank_set *group, const struct am__rank_set *cuts,
                       const struct am__peer_info *peers, int size)
{
    struct graph by_rank = {*group, cuts, .size = size};
    count_conflicts(&by_rank);
    struct graph by_host = by_rank;
    for (int rank; (rank = worst_rank(&by_rank, peers, AM__NOBODY)) != AM__NOBODY;)
        drop(&by_rank, rank);
    for (int host; (host = worst_host(&by_host, peers)) != AM__NOBODY;)
        for (int rank; (rank = worst_rank(&by_host, peers, host)) != AM__NOBODY;)
            drop(&by_host, rank);
    const struct graph *better = by_rank.dropped < by_host.dropped ? &by_rank : &by_host;
    *group = better->group;
    return better->dropped;
}
