/* The copies of view.h, spread over the program's threads if they are large. Device memory is never
 * spread, as its staging buffers and its stream belong to one thread. */
#pragma once

#include "tensor/view.h"
#include "util/parallel.h"

/* These three are for copies that am__spreads_view has approved. */
void am__spread_read(const struct am__parallel *parallel, const struct am__view *view,
                     size_t offset, size_t bytes, void *to);
void am__spread_write(const struct am__parallel *parallel, const struct am__view *view,
                      size_t offset, size_t bytes, const void *from);
void am__spread_copy(const struct am__parallel *parallel, const struct am__view *to,
                     const struct am__view *from, size_t offset, size_t bytes);

/* For bytes that are worth spreading. `uncached` asks for non-temporal stores. */
void am__spread_memcpy(const struct am__parallel *parallel, void *to, const void *from,
                       size_t bytes, bool uncached);

static inline bool am__spreads_view(const struct am__parallel *parallel,
                                    const struct am__view *view, size_t bytes)
{
    return am__is_worth_spreading(parallel, bytes) && !view->staging;
}

static inline bool am__parallel_read(const struct am__parallel *parallel,
                                     const struct am__view *view, size_t offset, size_t bytes,
                                     void *to)
{
    if (!am__spreads_view(parallel, view, bytes))
        return am__view_read(view, offset, bytes, to);
    am__spread_read(parallel, view, offset, bytes, to);
    return true;
}

static inline void am__parallel_write(const struct am__parallel *parallel,
                                      const struct am__view *view, size_t offset, size_t bytes,
                                      const void *from)
{
    if (am__spreads_view(parallel, view, bytes))
        am__spread_write(parallel, view, offset, bytes, from);
    else
        am__view_write(view, offset, bytes, from);
}

static inline void am__parallel_copy(const struct am__parallel *parallel, const struct am__view *to,
                                     const struct am__view *from, size_t offset, size_t bytes)
{
    if (am__spreads_view(parallel, to, bytes) && !from->staging)
        am__spread_copy(parallel, to, from, offset, bytes);
    else
        am__view_copy(to, from, offset, bytes);
}
