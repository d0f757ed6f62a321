/* What must be the same in all ranks' rows of a layer. */
#pragma once

#include "trace/rows.h"

/* Compares a rank's row with rank 0's. `layer` is its number in the trace, for the message. */
am_status am__check_agreement(const struct am__row *first, const struct am__row *row, size_t layer,
                              int rank);
