/* Who talks to whom when ranks span hosts: arithmetic alone, with no input or output. Both patterns
 * climb the fixed tree, nearest ranks first, so a host reduces what it can before anything leaves.
 */
#pragma once

#include "transport/remote.h"

enum { AM__NOBODY = -1, AM__MOST_TURNS = 64 };

/* Doubling, for headers and what rides with them. A subtree on one host gathers at its first rank.
 * Above that, two subtrees swap what they hold, pair by pair, which doubles the ranks that hold it.
 * Ranks that find no partner rest, and are handed the result down a binomial tree. */
struct am__swap {
    int to, from;
    bool final; /* what is received is the whole, not another subtree's part */
};

int am__doubling(struct am__swap *swaps, const struct am__peer_info *peers, int size, int rank);

/* Halving, for long vectors. The ranks form blocks of 2^k, largest first. Within a block, partners
 * each keep one half of their span and merge the other's part of it. Each block then hands its
 * spans to the next larger, through relays if that is over 8 times its size. Results go back the
 * same way. Spans count in units of the vector over the size of the largest block. */
struct am__stretch {
    int first, count;
};

enum am__deed {
    AM__HALVE,   /* send from this rank's partial; merge what comes into it */
    AM__RELAY,   /* send from, or receive into, the smaller block's partial */
    AM__COMBINE, /* merge that into this rank's, over `received` */
};

struct am__turn {
    enum am__deed deed;
    int to, from;
    struct am__stretch sent, received;
};

struct am__halving_pattern {
    int units, count;
    struct am__stretch result; /* that this rank ends up with; empty outside the largest block */
    struct am__turn turns[AM__MOST_TURNS];
};

void am__halving(struct am__halving_pattern *pattern, int size, int rank);

/* The ranks, with those of each host together. Returns the number of hosts. */
int am__order_by_host(int *order, const struct am__peer_info *peers, int size);

/* A broadcast's tree: one rank of each host takes the data from another host and passes it to
 * `fan_out` more, and within a host it spreads down a binary tree. */
struct am__branch {
    int parent, count;
    int children[4];
};

void am__broadcast_branch(struct am__branch *branch, const int *order,
                          const struct am__peer_info *peers, int size, int root, int rank,
                          int fan_out);
