/* Which ranks share a host, and the orders and trees that keep traffic between hosts low. Like the
 * other patterns in this folder it is arithmetic alone. `peers` may be NULL for a single host. */
#pragma once

#include "os/cpu.h"

enum { AM__NOBODY = -1, AM__HOST_NAME_BYTES = 64, AM__MOST_CHILDREN = 2 };
enum { AM__MOST_STEPS = 64 }; /* of any pattern, at AM_MAX_RANKS */

struct am__peer_info {
    int process; /* the rank that it joined as, by which the network knows it */
    int host;    /* the same for ranks that share memory; below AM_MAX_RANKS */
    int pid;
    char host_name[AM__HOST_NAME_BYTES];
    struct am__domain domain;
};

/* The ranks, with those of each host together. Returns the number of hosts. */
int am__order_by_host(int *order, const struct am__peer_info *peers, int size);

struct am__tree_node {
    bool is_head; /* of its host */
    int parent, count;
    int children[AM__MOST_CHILDREN];
};

/* A rank's place in a broadcast: the head of each host takes the data from another host and passes
 * it to `fan_out` more. It is the parent of its host's other ranks, but does not list them. */
void am__broadcast_tree(struct am__tree_node *node, const struct am__peer_info *peers, int size,
                        int root, int rank, int fan_out);
