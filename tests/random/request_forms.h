/* What can be done with requests besides waiting for each. */
#pragma once

#include "random/state.h"
#include "support/message.h"

/* Operations. The first two make no collective call. */
void run_callback_chains(struct invocation *invocation);
void run_released_send(struct invocation *invocation);
void run_batch(struct invocation *invocation);

/* Posts a send that must succeed, and releases it. Its callback frees the message. */
void send_and_forget(am_comm *comm, struct message message);

/* Posts calls on any groups, and takes them as they finish. */
void step_wait_any(struct state *state, struct rng *rng);
