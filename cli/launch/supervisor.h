/* The supervisor: the child of the launcher that is the ranks' parent. It starts them, forwards
 * signals to them, ends the others when one fails, and kills whatever they leave behind. */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "launch/launch.h"

struct relayed_signal {
    int number;
    int from_terminal; /* so the launcher's whole process group has had it already */
};

/* Reads relayed signals from `launcher`. Returns the job's exit status. */
int supervise(const struct job *job, int launcher, const sigset_t *rank_mask);

static inline int shell_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
