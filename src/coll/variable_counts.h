/* Lengths that not every rank knows in advance, settled from the headers. */
#pragma once

#include "coll/engine.h"

/* Gather and scatter: AM_ERR_MISMATCH unless each rank's piece is its share by the root's split.
 * Ragged calls: lays out the output, or gives AM_ERR_CAPACITY. All ranks get the same status. */
am_status am__resolve_counts(struct am__engine *all);
