/* How ranks start: the one place that knows of forks, threads and addresses. */
#pragma once

#include <sys/types.h>

#include "support/job.h"

/* A loopback host:port that no other job on this host has while `holder` stays open. */
struct address {
    int holder;
    char text[32];
};

void address_reserve(struct address *address);
void address_release(struct address *address);

/* Starts the ranks, and returns the number of processes in `children`. Threads run in a child too,
 * so that their crash or hang ends one test and not the program. */
int launch(const struct job *job, int size, int round, const char *address, pid_t *children);
