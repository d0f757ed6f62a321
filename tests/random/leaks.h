/* Checks that a process has given back what its communicators took. */
#pragma once

#include <stdbool.h>

#include "support/usage.h"

/* First has the runtime make what it makes only once. */
struct usage usage_at_start(void);
void check_no_leaks(struct usage before, bool used_ucx);

/* Call both while each rank holds just one communicator. The first counts the ranges of the job's
 * shared memory that have data. The second checks that there are no more now, whoever has died. */
int count_shared_ranges(void);
void check_shared_memory(int ranges_at_start);
