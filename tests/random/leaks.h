/* Checks that a process has given back what its communicators took. */
#ifndef TESTS_RANDOM_LEAKS_H
#define TESTS_RANDOM_LEAKS_H

#include <stdbool.h>

#include "support/usage.h"

/* First has the runtime make what it makes only once. */
struct usage usage_at_start(void);
void check_no_leaks(struct usage before, bool used_ucx);

/* Of all the job's processes on this host, the dead ones too. */
void check_shared_memory_within(size_t bytes);

#endif
