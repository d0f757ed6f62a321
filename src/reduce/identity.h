/* An operation's identity: what an exclusive scan gives the rank that has no lower one. */
#pragma once

#include "allmesh/dtype.h"

/* Writes one element. The operation is defined on the type, and is neither a mean nor custom. */
void am__identity(am_dtype dtype, am_op op, void *element);
