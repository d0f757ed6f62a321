/* The environments that this process and its ancestors were started with, read from /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* 0 if there is none, or it cannot be seen. */
pid_t am__parent_of(pid_t pid);

/* Sets same[i] to whether `pid` was started with the value, or the absence, that names[i] has in
 * this process now. An environment that cannot be read counts as empty. Names may be NULL. */
void am__compare_environment(pid_t pid, const char *const *names, size_t count, bool *same);
