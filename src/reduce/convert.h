/* Converts between float types, with one rounding to nearest even and whatever the caller's
 * floating-point mode. A NaN becomes the one NaN that reductions give. */
#pragma once

#include "allmesh/dtype.h"

/* The types differ. The buffers do not overlap, and need no alignment. */
void am__convert(am_dtype to_type, void *to, am_dtype from_type, const void *from, size_t count);
