/* A view presents a layout as a sequence of bytes in row-major order, which can be read or
 * written at any offset, whatever its strides and whether it lies on the host or on a device. */
#pragma once

#include <string.h>

#include "tensor/layout.h"
#include "tensor/view_struct.h"

/* What the functions below call for a view that cannot be addressed, as in device memory. */
struct am__staging_ops {
    bool (*transfer)(const struct am__view *view, size_t offset, size_t bytes, char *host,
                     bool to_device);
    void (*copy)(const struct am__view *to, const struct am__view *from, size_t offset,
                 size_t bytes);
};

void am__view_of(struct am__view *view, const struct am__layout *layout);

static inline void am__view_flat(struct am__view *view, const void *base, size_t bytes)
{
    view->base = (char *)base;
    view->bytes = view->run = bytes;
    view->ndim = 0;
    view->uncached = false;
    view->staging = NULL;
}

/* Where the byte at `offset` lies; *adjacent gets the bytes left in its run. */
char *am__view_locate(const struct am__view *view, size_t offset, size_t *adjacent);

/* A device's failure is kept in view->staging. Reading also returns false, so nothing is sent. */
bool am__view_read(const struct am__view *view, size_t offset, size_t bytes, void *to);
void am__view_write(const struct am__view *view, size_t offset, size_t bytes, const void *from);

/* Copies the same range of one view to another. */
void am__view_copy(const struct am__view *to, const struct am__view *from, size_t offset,
                   size_t bytes);

/* Both copy all, between layouts of one shape. The second does nothing if they are in the same
 * place, and refuses any other overlap. */
void am__view_copy_all(const struct am__layout *target, const struct am__layout *source);
am_status am__layout_copy(const struct am__layout *target, const struct am__layout *source);

/* The range's address if it is contiguous host memory, else NULL. */
static inline char *am__view_piece(const struct am__view *view, size_t offset, size_t bytes)
{
    if (view->ndim == 0)
        return view->base + offset;
    size_t adjacent;
    char *start = am__view_locate(view, offset, &adjacent);
    return adjacent >= bytes && !view->staging ? start : NULL;
}

/* Where the bytes lie, or else a copy of them in the buffer. NULL if a device has failed. */
static inline const char *am__view_bytes(const struct am__view *view, size_t offset, size_t bytes,
                                         char *buffer)
{
    const char *place = am__view_piece(view, offset, bytes);
    return place || !am__view_read(view, offset, bytes, buffer) ? place : buffer;
}
