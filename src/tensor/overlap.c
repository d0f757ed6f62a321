/* Whether layouts share bytes. The exact question is NP-hard, so the tests err toward "yes", but
 * are right for whatever slicing, stepping and transposing make of one array. */
#include "tensor/layout.h"

struct extent {
    uintptr_t low;
    size_t bytes;
};

static size_t step_of(const struct am__layout *layout, int d)
{
    ptrdiff_t stride = layout->strides[d];
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

bool am__overlaps_itself(const struct am__layout *layout)
{
    /* Each dimension must step over all that the finer ones cover. */
    for (int d = 0; layout->bytes && d < layout->ndim; d++) {
        size_t covered = layout->width;
        for (int finer = 0; finer < layout->ndim; finer++)
            if (finer != d && step_of(layout, finer) <= step_of(layout, d))
                covered += (layout->shape[finer] - 1) * step_of(layout, finer);
        if (layout->shape[d] > 1 && step_of(layout, d) < covered)
            return true;
    }
    return false;
}

/* The addresses covered by the dimensions whose steps are not multiples of `period` (0: by all). */
static struct extent extent_of(const struct am__layout *layout, size_t period)
{
    struct extent extent = {(uintptr_t)layout->base, layout->width};
    for (int d = 0; d < layout->ndim; d++) {
        if (period && step_of(layout, d) % period == 0)
            continue;
        size_t reach = (layout->shape[d] - 1) * step_of(layout, d);
        extent.bytes += reach;
        extent.low -= layout->strides[d] < 0 ? reach : 0;
    }
    return extent;
}

/* Two column ranges of a matrix interleave, but never meet modulo the length of a row. */
static bool apart_modulo(const struct am__layout *a, const struct am__layout *b, size_t period)
{
    if (!period)
        return false;
    struct extent first = extent_of(a, period), second = extent_of(b, period);
    size_t distance = (second.low % period + period - first.low % period) % period;
    return first.bytes <= distance && second.bytes <= period - distance;
}

static bool share_memory(const struct am__staging *a, const struct am__staging *b)
{
    return a && b ? a->device.kind == b->device.kind && a->device.index == b->device.index : a == b;
}

bool am__overlap(const struct am__layout *a, const struct am__layout *b)
{
    if (!a->bytes || !b->bytes || !share_memory(a->staging, b->staging))
        return false;
    struct extent first = extent_of(a, 0), second = extent_of(b, 0);
    if (first.low + first.bytes <= second.low || second.low + second.bytes <= first.low)
        return false;
    for (int d = 0; d < a->ndim; d++)
        if (apart_modulo(a, b, step_of(a, d)))
            return false;
    for (int d = 0; d < b->ndim; d++)
        if (apart_modulo(a, b, step_of(b, d)))
            return false;
    return true;
}

bool am__same_place(const struct am__layout *a, const struct am__layout *b)
{
    if (a->base != b->base || a->ndim != b->ndim || !share_memory(a->staging, b->staging))
        return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->shape[d] != b->shape[d] || (a->shape[d] > 1 && a->strides[d] != b->strides[d]))
            return false;
    return true;
}
