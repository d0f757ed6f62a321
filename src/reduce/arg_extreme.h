/* Arg-min and arg-max: the choice between two candidates, and the search of one rank's values. */
#pragma once

#include "tensor/view.h"

static inline bool am__can_search(am_dtype dtype)
{
    return am__is_float(dtype) ||
           (am__is_numeric(dtype) && dtype != AM_BOOL && am__width(dtype) < 8);
}

/* The winner among `count` elements of a view, from the element `first` on, with its index counted
 * from there. `op` is AM_ARG_MIN or AM_ARG_MAX. A device's failure is left in the view. */
am_indexed am__search(const struct am__view *view, am_dtype dtype, am_op op, size_t first,
                      size_t count);
