/* Point-to-point: a communicator's sends and receives. This file takes them in, steps them and
 * fails them. protocol.c talks to one peer, and matching.c pairs messages with receives. */
#pragma once

#include "p2p/matching.h"

/* The tasks that involve one peer. */
struct am__p2p_peer {
    struct am__node outbox;    /* have an envelope to publish */
    struct am__node sending;   /* sends that have had their CTS */
    struct am__node receiving; /* receives that have sent their CTS */
    struct am__node reading;   /* receives by zero copy */
    bool watched;              /* by the failure detector */
    size_t tasks;
    uint64_t moves;
};

struct am__p2p {
    struct am__link *link;
    struct am__node *unfinished; /* the communicator's tasks, of every kind */
    struct am__p2p_peer **peers; /* made at first use, as are its entries and the matcher */
    struct am__matcher *matcher;
    uint64_t started; /* the number of the latest */
    uint64_t moves;
    size_t tasks, from_anyone;
    bool dropped; /* a failure has ended tasks, so order and streams can no longer be trusted */
};

void am__p2p_release(struct am__p2p *p2p);

/* With `despite_failure`, a receive may still take a message that has arrived. */
void am__p2p_submit(struct am__p2p *p2p, struct am__task *task, bool despite_failure);

/* Returns whether anything changed. */
bool am__p2p_step(struct am__p2p *p2p);

/* A count that changes with every move that may bring the task nearer its end. */
uint64_t am__p2p_moves(const struct am__p2p *p2p, const struct am__task *task);

/* Whether no other rank knows of the task yet. */
bool am__is_unmatched(const struct am__task *task);
