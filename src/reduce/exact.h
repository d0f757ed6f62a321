/* One rank's part of an exact sum: adding its terms to a superaccumulator. */
#pragma once

#include "reduce/superaccumulator.h"
#include "tensor/layout.h"
#include "util/parallel.h"

/* Checks the arguments of a call on contiguous buffers. `b` counts only in a dot product. */
am_status am__check_exact(struct am__exact_form form, const void *a, const void *b, const void *out,
                          size_t count);
am_status am__check_exact_type(am_dtype dtype);

/* Both start `sum` from zero, and give it a[i], or a[i] * b[i] unless b is NULL. */
void am__sum_buffers(struct am__superaccumulator *sum, am_dtype dtype, const void *a, const void *b,
                     size_t count, const struct am__parallel *parallel);
/* The layouts have one shape, and may be on devices. */
am_status am__sum_layouts(struct am__superaccumulator *sum, am_dtype dtype,
                          const struct am__layout *a, const struct am__layout *b,
                          const struct am__parallel *parallel);
