/* Each piece is a whole copy of view.c, and so fences its own non-temporal stores: a fence orders
 * only those of the thread that runs it. */
#include "tensor/view_parallel.h"

struct copy {
    const struct am__view *to, *from; /* one may be NULL, and then stands for `packed` */
    char *packed;
    size_t offset; /* in the views */
};

static void copy_piece(const void *job, size_t offset, size_t bytes)
{
    const struct copy *copy = job;
    if (!copy->to)
        am__view_read(copy->from, copy->offset + offset, bytes, copy->packed + offset);
    else if (!copy->from)
        am__view_write(copy->to, copy->offset + offset, bytes, copy->packed + offset);
    else
        am__view_copy(copy->to, copy->from, copy->offset + offset, bytes);
}

void am__spread_read(const struct am__parallel *parallel, const struct am__view *view,
                     size_t offset, size_t bytes, void *to)
{
    am__spread(parallel, bytes, copy_piece, &(struct copy){NULL, view, to, offset});
}

void am__spread_write(const struct am__parallel *parallel, const struct am__view *view,
                      size_t offset, size_t bytes, const void *from)
{
    am__spread(parallel, bytes, copy_piece, &(struct copy){view, NULL, (char *)from, offset});
}

void am__spread_copy(const struct am__parallel *parallel, const struct am__view *to,
                     const struct am__view *from, size_t offset, size_t bytes)
{
    am__spread(parallel, bytes, copy_piece, &(struct copy){to, from, NULL, offset});
}

void am__spread_memcpy(const struct am__parallel *parallel, void *to, const void *from,
                       size_t bytes, bool uncached)
{
    struct am__view view;
    am__view_flat(&view, to, bytes);
    view.uncached = uncached;
    am__spread_write(parallel, &view, 0, bytes, from);
}
