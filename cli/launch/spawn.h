/* Forks and executes the ranks, each with its own environment variables and CPUs. */
#pragma once

#include <signal.h>

#include "launch/launch.h"

/* Starts the ranks as children, with the given signal mask. Returns 0, or after a complaint an
 * exit status; the ranks that did start are then left for the caller to end. */
int spawn_ranks(const struct job *job, const sigset_t *mask, pid_t *pids);
