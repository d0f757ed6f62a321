/* Agreement between hosts on who survives a failure: single-decree Paxos (Lamport, "Paxos made
 * simple"), since a rank that is taken for dead may only be cut off.
 *
 * The first rank to shrink coordinates. Its ballot, and then its proposal, spread by gossip. Each
 * rank's vote goes back along the path by which they came, so that each phase is a broadcast and a
 * gather over a tree, as in Herault et al., "Practical scalable consensus for pseudo-synchronous
 * distributed systems" (SC15). Ranks that wait for a late one send nothing.
 *
 * Each function needs the network's lock. */
#pragma once

#include "fault/agreement.h"
#include "fault/control_message.h"

/* For the calling thread, from when it begins to shrink until it has a decision or gives up. */
am_status am__consensus_begin(struct am__link *link);
am_status am__consensus_step(struct am__link *link, struct am__agreement *setup, int64_t now,
                             struct am__decision *decision);
void am__consensus_end(struct am__link *link);

/* For the service thread. A rank votes anew whenever its vote changes. */
void am__send_vote(struct am__link *link);
void am__receive_vote(struct am__link *link, struct am__control_message *message);
