/* Copying with the caches in mind: to memory that will have left them before anyone reads it, and
 * through memory that one core fills again and again for another. */
#pragma once

#include <stddef.h>

/* As memcpy, but the target's lines are not first read from memory. */
void am__copy_non_temporal(char *to, const char *from, size_t bytes);

/* The same for `count` runs of `run` bytes. */
void am__copy_runs_non_temporal(char *to, ptrdiff_t to_stride, const char *from,
                                ptrdiff_t from_stride, size_t run, size_t count);

/* Writes to each line, which spoils the data. */
void am__dirty_lines(const void *read, size_t bytes);
