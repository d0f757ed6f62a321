/* Steps that make and end communicators, and allocate on them. */
#ifndef TESTS_RANDOM_GROUPS_H
#define TESTS_RANDOM_GROUPS_H

#include "random/state.h"

void step_mesh(struct state *state, struct dice *dice);
void step_split(struct state *state, struct dice *dice);
void step_destroy(struct state *state, struct dice *dice);
void step_allocate(struct state *state, struct dice *dice);

/* A slot that is in use. */
int roll_slot(const struct state *state, struct dice *dice);

/* Leaves only the world, without its am_alloc memory. */
void destroy_groups(struct state *state);

#endif
