/* Saying how ranks disagree. Headers hold only a hash, so descriptions follow in a second round. */
#pragma once

#include "coll/engine.h"

void am__publish_description(struct am__engine *all);

/* From all ranks' descriptions: sets this thread's message, and returns the status. */
am_status am__explain(const struct am__engine *all);
