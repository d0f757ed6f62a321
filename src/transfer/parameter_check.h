/* Checks that all ranks passed the same parameters, before any data moves. */
#pragma once

#include "comm/control_gather.h"

/* Gathers and compares the first `count` words, which have these names in errors; "type" is an
 * am_dtype. A difference gives AM_ERR_MISMATCH on all ranks, and leaves the communicator usable. */
am_status am__check_parameters(struct am__control_gather *gather, am_status status,
                               const char *const *names, int count);
