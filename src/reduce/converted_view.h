/* Shows a layout of one float type as if it held another. Like device memory, it cannot be
 * addressed: its views convert as they are read or written. So whatever works on views works on it.
 */
#pragma once

#include "tensor/view.h"

/* The converted layout's addresses are made up: as many elements from `origin` as the real ones. */
struct am__conversion {
    struct am__staging staging; /* that its views point to; it never fails itself */
    struct am__staging *device; /* of the real memory, or NULL */
    am_dtype stored, shown;
    char *origin;
};

static inline bool am__converts(am_dtype one, am_dtype other)
{
    return one != other && am__is_float(one) && am__is_float(other);
}

/* `conversion` must outlive the layout and its views. */
am_status am__convert_layout(struct am__layout *layout, struct am__conversion *conversion,
                             am_dtype stored, am_dtype shown);
