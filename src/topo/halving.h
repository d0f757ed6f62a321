/* Who talks to whom in recursive halving, for any number of ranks, along the fixed reduction tree.
 *
 * The ranks form blocks of 2^k, largest first. Within a block, partners each keep one half of their
 * span of the vector, and merge the other's part of it. Each block then sends its spans to the next
 * larger, through forwarding ranks if that is over 8 times its size. Results go back the same way.
 */
#pragma once

#include "topo/hosts.h"

/* In units of the vector's length over the size of the largest block. */
struct am__span {
    int first, count;
};

enum am__halving_kind {
    AM__HALVE,   /* send from this rank's partials; merge what comes into them */
    AM__FORWARD, /* send from, or receive into, the smaller block's partials */
    AM__COMBINE, /* merge those into this rank's, over `received` */
};

struct am__halving_step {
    enum am__halving_kind kind;
    int to, from;
    struct am__span sent, received;
};

struct am__halving_pattern {
    int units, count;
    struct am__span result; /* that this rank ends up with; empty outside the largest block */
    struct am__halving_step steps[AM__MOST_STEPS];
};

void am__halving(struct am__halving_pattern *pattern, int size, int rank);
