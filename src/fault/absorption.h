/* Has the network take bytes from a link's streams into this process's memory, for senders that
 * must not wait until this rank reads: one that leaves, and one whose envelopes have filled a
 * connection. Both functions need the network's lock, and wake the link's rank. */
#pragma once

#include "fault/failure_state.h"

/* At the peer's request. It goes on until this rank next reads that connection. */
void am__absorb_envelopes(struct am__link *link, int peer);

/* At each event of the link's streams, and when a rank has left. */
void am__drain_streams(struct am__link *link);
