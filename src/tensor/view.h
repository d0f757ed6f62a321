/* A layout as a stream of bytes in row-major order, which can be read or written at any offset. */
#pragma once

#include <string.h>

#include "tensor/layout.h"
#include "tensor/runs.h"

void am__view_of(struct am__view *view, const struct am__layout *layout);

static inline void am__view_flat(struct am__view *view, const void *base, size_t bytes)
{
    view->base = (char *)base;
    view->bytes = view->run = bytes;
    view->ndim = 0;
    view->uncached = false;
    view->stage = NULL;
}

/* Where the byte at `offset` lies; *adjacent gets the bytes left in its run. */
char *am__view_locate(const struct am__view *view, size_t offset, size_t *adjacent);

/* A device may fail, which its stage keeps. Reading tells it too, so that nothing wrong is sent. */
bool am__view_read(const struct am__view *view, size_t offset, size_t bytes, void *to);
void am__view_write(const struct am__view *view, size_t offset, size_t bytes, const void *from);

/* Copies the same range of one stream to another. */
void am__view_copy(const struct am__view *to, const struct am__view *from, size_t offset,
                   size_t bytes);

/* The range's address if it is in one piece, else NULL. */
static inline char *am__view_piece(const struct am__view *view, size_t offset, size_t bytes)
{
    if (view->ndim == 0)
        return view->base + offset;
    size_t adjacent;
    char *start = am__view_locate(view, offset, &adjacent);
    return adjacent >= bytes && !view->stage ? start : NULL;
}
