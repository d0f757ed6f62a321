/* Variable counts: the lengths of a gather, scatter or ragged call, which not every rank knows in
 * advance, and which all read from the headers. */
#pragma once

#include "coll/collective.h"

/* Gather and scatter: AM_ERR_MISMATCH unless each rank's piece is its share by the root's split.
 * Ragged calls: lays out the output, or gives AM_ERR_CAPACITY. All ranks get the same status. */
am_status am__resolve_counts(struct am__collective *call);
