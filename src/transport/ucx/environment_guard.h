/* Keeps UCX from changing the process. UCX takes five signals as it loads, and logs to standard
 * output. If this module is why it was loaded, it undoes both, unless UCX's variables ask for
 * them. */
#pragma once

#include <stddef.h>

/* Until a call with NULL, UCX's warnings in this thread are added to `text`. */
void collect_warnings(char *text, size_t room);

/* UCX opens sockets at any time, on a thread of its own, and one must not get the number of a
 * closed standard stream, to which the program may still print. This takes those for good. */
void reserve_standard_streams(void);
