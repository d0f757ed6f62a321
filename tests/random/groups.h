/* Steps that make and end communicators, and allocate on them. */
#pragma once

#include "random/state.h"

void step_mesh(struct state *state, struct rng *rng);
void step_split(struct state *state, struct rng *rng);
void step_destroy(struct state *state, struct rng *rng);
void step_allocate(struct state *state, struct rng *rng);

/* A slot that is in use. */
int random_slot(const struct state *state, struct rng *rng);

/* Leaves only the world, without its am_alloc memory. */
void destroy_groups(struct state *state);
