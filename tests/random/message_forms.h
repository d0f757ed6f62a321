/* The many ways to send and receive. */
#pragma once

#include "random/state.h"

/* Operations. The first two make no collective call. */
void run_receive_forms(struct invocation *invocation);
void run_send_recv(struct invocation *invocation);
void run_burst(struct invocation *invocation);

/* Posts a receive on the world that stays through the steps that follow, or ends that one. */
void step_standing_receive(struct state *state, struct rng *rng);
