/* Arrays that keep no capacity: they double whenever their length reaches a power of two. */
#pragma once

#include <stdlib.h>

#include "util/compiler.h"

/* Returns the array with room for one more item, or NULL, which leaves the old one valid. */
static inline void *am__grow(void *items, size_t count, size_t item_bytes)
{
    return count & (count - 1) ? items : realloc(items, am__max(2 * count, 1) * item_bytes);
}
