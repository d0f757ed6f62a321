/* Checks that a process has given back what its communicators took. */
#pragma once

#include <stdbool.h>

#include "support/usage.h"

/* First has the runtime make what it makes only once. */
struct usage usage_at_start(void);
void check_no_leaks(struct usage before, bool used_ucx);

/* In bytes. */
struct shared_memory {
    double pages;  /* of all the job's processes on this host, the dead ones too */
    double mapped; /* by this process */
};

/* Call both while each rank holds just one communicator. */
struct shared_memory shared_memory_now(void);
void check_shared_memory(struct shared_memory start);
