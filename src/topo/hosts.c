#include "topo/hosts.h"

#include "allmesh/comm.h"
#include "util/compiler.h"

static int host_of(const struct am__peer_info *peers, int rank)
{
    return peers ? peers[rank].host : 0;
}

int am__order_by_host(int *order, const struct am__peer_info *peers, int size)
{
    int places[AM_MAX_RANKS + 1] = {0}, hosts = 0;
    for (int rank = 0; rank < size; rank++)
        hosts += places[host_of(peers, rank) + 1]++ == 0;
    for (int host = 0; host < AM_MAX_RANKS; host++)
        places[host + 1] += places[host];
    for (int rank = 0; rank < size; rank++)
        order[places[host_of(peers, rank)]++] = rank;
    return hosts;
}

static int index_of(const int *members, int count, int rank)
{
    int index = 0;
    while (index < count && members[index] != rank)
        index++;
    return index;
}

/* A tree over `members`, turned so that it starts at `root`. */
static void add_subtree(struct am__tree_node *node, const int *members, int count, int root,
                        int rank, int fan_out)
{
    AM__ASSUME(count > 0);
    int top = index_of(members, count, root), own = index_of(members, count, rank);
    int place = (own - top + count) % count;
    if (place)
        node->parent = members[((place - 1) / fan_out + top) % count];
    for (int i = fan_out * place + 1; i <= fan_out * (place + 1) && i < count; i++)
        node->children[node->count++] = members[(i + top) % count];
}

void am__broadcast_tree(struct am__tree_node *node, const struct am__peer_info *peers, int size,
                        int root, int rank, int fan_out)
{
    int order[AM_MAX_RANKS], heads[AM_MAX_RANKS], hosts = 0, head = root;
    am__order_by_host(order, peers, size);
    for (int i = 0; i < size; i++) {
        int host = host_of(peers, order[i]);
        if (i > 0 && host == host_of(peers, order[i - 1]))
            continue;
        heads[hosts++] = host == host_of(peers, root) ? root : order[i];
        if (host == host_of(peers, rank))
            head = heads[hosts - 1];
    }
    *node = (struct am__tree_node){rank == head, .parent = rank == head ? AM__NOBODY : head};
    if (rank == head)
        add_subtree(node, heads, hosts, root, rank, fan_out);
}
