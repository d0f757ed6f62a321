/* What ranks must agree on before any data moves. */
#pragma once

#include "comm/control_gather.h"

/* A round that compares the first `count` of the poll's words, named for messages. The word named
 * "type" is an am_dtype. A difference gives AM_ERR_MISMATCH on all ranks, and does not stick. */
am_status am__agree_on(struct am__control_gather *poll, am_status status, const char *const *names,
                       int count);
