/* A job is a sequence of steps, which all ranks take in one order. A step changes the set of
 * communicators, or runs operations on one or several of them. */
#pragma once

#include "random/state.h"

/* Takes the step with the number state->step. */
void take_step(struct state *state);
