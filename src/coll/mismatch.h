/* The error for a collective that ranks disagree about. Headers hold only a hash of the arguments,
 * so each rank then posts a description of them in words, and all compare those. */
#pragma once

#include "coll/collective.h"

void am__post_description(struct am__collective *call);

/* From all ranks' descriptions: sets this thread's error, and returns the status. */
am_status am__explain_mismatch(const struct am__collective *call);
