/* The two protocols by which a message gets to one peer.
 *
 * Eager: a small message travels whole in its envelope, if its sender has credit (eager.h).
 * Rendezvous: for a large one the sender sends an RTS, and nothing more moves until a receive
 * matches it, so no tag blocks another. The receiver then reads the buffer in place and answers
 * FIN; or it answers CTS, and the chunks follow, message by message in the order of the CTSs.
 *
 * Within a host the first chunks go ahead of the CTS if the channel is idle, which hides the round
 * trip. If no receive is there, the receiver drops them, and its CTS asks for them again. */
#pragma once

#include "allmesh/collectives.h"
#include "p2p/p2p.h"

enum { AM__UNMATCHED = 0 };

bool am__protocol_step(struct am__p2p *p2p, struct am__p2p_peer *peer);

/* Gives a receive the envelope that it matches. */
void am__deliver(struct am__p2p *p2p, struct am__task *receive, int sender,
                 const struct am__envelope *envelope);

/* Ends a probe with the envelope that it matches. `message` is NULL if that is not kept. */
void am__answer_probe(struct am__p2p *p2p, struct am__task *probe, int sender,
                      const struct am__envelope *envelope, am_message *message);

/* A task counts toward the peer in stats.peer, or as one from anyone. */
static inline void am__p2p_count(struct am__p2p *p2p, const struct am__task *task, int change)
{
    p2p->tasks += (size_t)change;
    if (task->stats.peer == AM_ANY_SOURCE) {
        p2p->from_anyone += (size_t)change;
        return;
    }
    struct am__p2p_peer *peer = p2p->peers[task->stats.peer];
    peer->tasks += (size_t)change;
    if (am__list_empty(&peer->active))
        am__list_append(&p2p->active, &peer->active);
}

void am__p2p_finish(struct am__p2p *p2p, struct am__task *task, am_status status);
