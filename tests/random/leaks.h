/* Checks that a process has given back what its communicators took. */
#pragma once

#include <stdbool.h>

#include "support/usage.h"

/* First has the runtime make what it makes only once. */
struct usage usage_at_start(void);
void check_no_leaks(struct usage before, bool loaded_a_module);

/* Checks that at most so many ranges of the job's shared memory have data, whoever has died. */
void check_shared_memory(int most_ranges);
