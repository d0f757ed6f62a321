/* Point-to-point: a communicator's sends and receives. This file takes them in, steps them and
 * fails them. protocol.c talks to one peer, and matching.c pairs messages with receives. */
#pragma once

#include "p2p/matching.h"
#include "transport/envelope_queue.h"

/* The tasks that involve one peer. */
struct am__p2p_peer {
    struct am__envelope_queue envelopes;
    /* Running totals of the cost of eager messages: see eager.h. */
    uint64_t spent, credited;  /* to the peer: sent, and known to have been received */
    uint64_t consumed, told;   /* from it: received, and so credited */
    struct am__node outbox;    /* have an envelope to publish */
    struct am__node sending;   /* sends that have had their CTS */
    struct am__node receiving; /* receives that have sent their CTS */
    struct am__node reading;   /* receives by zero copy */
    struct am__node deferred;  /* sends that wait for credit or a CTS */
    struct am__node active;
    int rank;
    bool watched;      /* by the failure detector */
    size_t unanswered; /* RTSs to it */
    uint32_t unwanted; /* chunks from it that came ahead of a receive */
    size_t tasks;
    uint64_t moves;
    struct am__activity activity;
};

struct am__p2p {
    struct am__link *link;
    struct am__node *unfinished; /* the communicator's tasks, of every kind */
    struct am__p2p_peer **peers; /* made at first use, as are its entries */
    struct am__node active;      /* the peers with tasks, and some that had */
    struct am__matcher matcher;
    /* Only who may touch the communicator writes these two. Other communicators' deadlines read. */
    _Atomic uint64_t started; /* the number of the latest */
    _Atomic uint64_t moves;
    struct am__activity activity;
    size_t tasks, from_anyone;
    int first_source; /* whose turn it is to serve a receive from any source */
    bool owes_credit; /* to some peer, whose channel had no room for it */
    bool dropped;     /* a failure has ended tasks, so order and streams can no longer be trusted */
};

void am__p2p_init(struct am__p2p *p2p, struct am__link *link, struct am__node *unfinished);
void am__p2p_release(struct am__p2p *p2p);

/* Gives a receive of a claimed message that message's peer and tag. */
void am__address_claimed(const struct am__p2p *p2p, struct am__task *receive);

/* With `despite_failure`, a receive may still take a message that has arrived. */
void am__p2p_submit(struct am__p2p *p2p, struct am__task *task, bool despite_failure);

/* The same for a receive into contiguous host memory from a known peer on this host, whose
 * arguments are good, while there is no failure and no unexpected message. */
void am__p2p_submit_plain(struct am__p2p *p2p, struct am__task *receive);

/* Returns whether anything changed. */
bool am__p2p_step(struct am__p2p *p2p);

/* For `owes_credit`. A sender may wait for it while this rank has no message to step. */
void am__p2p_retry_credit(struct am__p2p *p2p);

/* Ends an unfinished task with the status and this thread's error, if it is an unmatched receive.
 */
void am__p2p_cancel(struct am__p2p *p2p, struct am__task *task, am_status status);

/* For deadlines. The second gives when the first last saw a move that brings the task nearer. */
void am__p2p_observe(struct am__p2p *p2p, int64_t now);
int64_t am__p2p_moved_at(const struct am__p2p *p2p, const struct am__task *task);

/* After a wait in vain, adds to this thread's error which message the task has, or what came. */
void am__explain_wait(struct am__p2p *p2p, struct am__task *task);

/* Whether no other rank knows of the task yet. */
bool am__is_unmatched(const struct am__task *task);

/* Returns the new value. */
static inline uint64_t am__count_up(_Atomic uint64_t *count)
{
    /* Relaxed, and in two steps: there is one writer, and readers only look for a change. */
    uint64_t next = atomic_load_explicit(count, memory_order_relaxed) + 1;
    atomic_store_explicit(count, next, memory_order_relaxed);
    return next;
}
