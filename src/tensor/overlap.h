/* Whether layouts share bytes. The exact question is NP-hard, so both tests err toward "yes", but
 * are right for whatever slicing, stepping and transposing make of one array. */
#pragma once

#include "tensor/layout.h"

bool am__overlaps_itself(const struct am__layout *layout);
bool am__overlap(const struct am__layout *a, const struct am__layout *b);

/* Whether two layouts of one shape put every element at the same address. */
bool am__same_place(const struct am__layout *a, const struct am__layout *b);
