/* How much memory the host and the process's control groups allow. */
#pragma once

#include <stddef.h>

/* The host's memory, capped by the cgroup's limit. */
size_t am__memory_bytes(void);

/* The bytes that can still be taken, if the kernel drops every cache and fills the swap space.
 * `held` is what the caller knows to be in use, for a cgroup that does not tell. */
size_t am__memory_room(size_t held);
