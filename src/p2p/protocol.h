/* The traffic with one peer. Private to the mail. */
#pragma once

#include "p2p/p2p.h"

/* A task's stage is this, or the kind of envelope that it has to publish or last published. */
enum { AM__UNMATCHED = 0 };

bool am__protocol_step(struct am__p2p *p2p, int peer);

/* Gives a receive the envelope that it matches. */
void am__deliver(struct am__p2p *p2p, struct am__task *receive, int sender,
                 const struct am__envelope *envelope);

/* A task counts toward the route of stats.peer, or as one from anyone. */
void am__p2p_count(struct am__p2p *p2p, const struct am__task *task, int change);
void am__p2p_finish(struct am__p2p *p2p, struct am__task *task, am_status status);
