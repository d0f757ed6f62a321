#include "tensor/view.h"

#include "util/copy.h"

enum direction { READ, WRITE };

/* A place in a view: the indices of a run, its distance from the base, and a byte within it. */
struct cursor {
    size_t index[AM_MAX_DIMS];
    ptrdiff_t distance;
    size_t within;
};

void am__view_of(struct am__view *view, const struct am__layout *layout)
{
    am__view_flat(view, layout->base, layout->bytes);
    if (layout->dense || !layout->bytes)
        return;
    view->run = layout->width;
    for (int d = layout->ndim; d--;) {
        size_t length = layout->shape[d];
        ptrdiff_t stride = layout->strides[d];
        int last = view->ndim - 1;
        if (length == 1)
            continue;
        if (last < 0 && stride == (ptrdiff_t)view->run) {
            view->run *= length;
        } else if (last >= 0 && (size_t)stride == (size_t)view->strides[last] * view->shape[last]) {
            view->shape[last] *= length;
        } else {
            view->shape[view->ndim] = length;
            view->strides[view->ndim++] = stride;
        }
    }
    view->staging = layout->staging;
    if (view->staging && view->ndim == 0) {
        view->shape[view->ndim++] = 1;
        view->strides[0] = (ptrdiff_t)view->run;
    }
}

/* Returns the remainder. Most offsets are small, and a division can cost as much as a short run. */
static size_t divide(size_t *value, size_t divisor)
{
    size_t whole = *value;
    AM__ASSUME(divisor > 0);
    *value = whole < divisor ? 0 : whole / divisor;
    return whole - *value * divisor;
}

static void seek(struct cursor *cursor, const struct am__view *view, size_t offset)
{
    cursor->within = divide(&offset, view->run);
    cursor->distance = 0;
    cursor->index[0] = 0;
    for (int d = 0; d < view->ndim; d++) {
        cursor->index[d] = divide(&offset, view->shape[d]);
        cursor->distance += (ptrdiff_t)cursor->index[d] * view->strides[d];
    }
}

/* `runs` may reach the end of the innermost dimension, but not pass it. */
static void skip_runs(struct cursor *cursor, const struct am__view *view, size_t runs)
{
    cursor->within = 0;
    for (int d = 0; d < view->ndim; d++, runs = 1) {
        if (cursor->index[d] + runs < view->shape[d]) {
            cursor->index[d] += runs;
            cursor->distance += (ptrdiff_t)runs * view->strides[d];
            return;
        }
        cursor->distance -= (ptrdiff_t)cursor->index[d] * view->strides[d];
        cursor->index[d] = 0;
    }
}

char *am__view_locate(const struct am__view *view, size_t offset, size_t *adjacent)
{
    struct cursor cursor;
    seek(&cursor, view, offset);
    *adjacent = view->run - cursor.within;
    return view->base + cursor.distance + cursor.within;
}

typedef void run_copier(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                        size_t run, size_t count);

AM__ALWAYS_INLINE void copy_each(char *to, ptrdiff_t to_stride, const char *from,
                                 ptrdiff_t from_stride, size_t run, size_t count)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, run);
}

/* A constant size turns memcpy into one load and one store. */
static void copy_runs(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                      size_t run, size_t count)
{
    switch (run) {
    case 1:
        copy_each(to, to_stride, from, from_stride, 1, count);
        break;
    case 2:
        copy_each(to, to_stride, from, from_stride, 2, count);
        break;
    case 4:
        copy_each(to, to_stride, from, from_stride, 4, count);
        break;
    case 8:
        copy_each(to, to_stride, from, from_stride, 8, count);
        break;
    case 16:
        copy_each(to, to_stride, from, from_stride, 16, count);
        break;
    default:
        copy_each(to, to_stride, from, from_stride, run, count);
    }
}

/* Runs of some cache lines, in a view too large to be cached, leave the hardware's prefetchers
 * behind, and each waits for its own lines. From a page on, memcpy has better means. */
static bool needs_prefetching(const struct am__view *view)
{
    enum { PAGE = 4096, UNCACHED = 256 << 10 };
    return view->run >= AM__LINE && view->run < PAGE && view->bytes >= UNCACHED;
}

static void copy_runs_prefetching(char *to, ptrdiff_t to_stride, const char *from,
                                  ptrdiff_t from_stride, size_t run, size_t count)
{
    enum { AHEAD_BYTES = 1024 };
    AM__ASSUME(run > 0);
    ptrdiff_t ahead = (ptrdiff_t)((AHEAD_BYTES + run - 1) / run);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        for (size_t at = 0; at < run && i + ahead < (ptrdiff_t)count; at += AM__LINE) {
            __builtin_prefetch(to + (i + ahead) * to_stride + at, 1);
            __builtin_prefetch(from + (i + ahead) * from_stride + at);
        }
        memcpy(to + i * to_stride, from + i * from_stride, run);
    }
}

static run_copier *copier_for(const struct am__view *view, enum direction direction)
{
    enum { STREAMED_RUN = 4 * AM__LINE }; /* shorter ones may fill few lines whole */
    if (direction == WRITE && view->uncached && view->run >= STREAMED_RUN)
        return am__copy_runs_non_temporal;
    return needs_prefetching(view) ? copy_runs_prefetching : copy_runs;
}

static void walk(const struct am__view *view, size_t offset, size_t bytes, char *packed,
                 enum direction direction)
{
    struct cursor cursor;
    seek(&cursor, view, offset);
    run_copier *copy = copier_for(view, direction);
    while (bytes) {
        char *place = view->base + cursor.distance + cursor.within;
        size_t whole_runs = cursor.within ? 0 : bytes / view->run;
        size_t run = am__min(view->run - cursor.within, bytes);
        size_t count = whole_runs ? am__min(whole_runs, view->shape[0] - cursor.index[0]) : 1;
        if (direction == READ)
            copy(packed, (ptrdiff_t)run, place, view->strides[0], run, count);
        else
            copy(place, view->strides[0], packed, (ptrdiff_t)run, run, count);
        packed += run * count;
        bytes -= run * count;
        skip_runs(&cursor, view, count);
    }
}

bool am__view_read(const struct am__view *view, size_t offset, size_t bytes, void *to)
{
    if (bytes && view->ndim == 0)
        memcpy(to, view->base + offset, bytes);
    else if (bytes && view->staging)
        return view->staging->ops->transfer(view, offset, bytes, to, false);
    else if (bytes)
        walk(view, offset, bytes, to, READ);
    return true;
}

void am__view_write(const struct am__view *view, size_t offset, size_t bytes, const void *from)
{
    if (bytes && view->ndim == 0 && view->uncached)
        am__copy_non_temporal(view->base + offset, from, bytes);
    else if (bytes && view->ndim == 0)
        memcpy(view->base + offset, from, bytes);
    else if (bytes && view->staging)
        view->staging->ops->transfer(view, offset, bytes, (char *)from, true);
    else if (bytes)
        walk(view, offset, bytes, (char *)from, WRITE);
}

void am__view_copy(const struct am__view *to, const struct am__view *from, size_t offset,
                   size_t bytes)
{
    enum { LONG_RUN = 512, BOUNCE = 4096 };
    if (AM__UNLIKELY(to->staging || from->staging)) {
        (to->staging ? to : from)->staging->ops->copy(to, from, offset, bytes);
        return;
    }
    for (size_t end = offset + bytes, part; offset < end; offset += part) {
        if (from->ndim == 0 || (from->run >= LONG_RUN && from->run >= to->run)) {
            const char *source = am__view_locate(from, offset, &part);
            part = am__min(part, end - offset);
            am__view_write(to, offset, part, source);
        } else if (to->ndim == 0 || to->run >= LONG_RUN) {
            char *target = am__view_locate(to, offset, &part);
            part = am__min(part, end - offset);
            am__view_read(from, offset, part, target);
        } else {
            _Alignas(AM__LINE) char bounce[BOUNCE];
            part = am__min(BOUNCE, end - offset);
            am__view_read(from, offset, part, bounce);
            am__view_write(to, offset, part, bounce);
        }
    }
}

void am__view_copy_all(const struct am__layout *target, const struct am__layout *source)
{
    struct am__view from, to;
    am__view_of(&from, source);
    am__view_of(&to, target);
    am__view_copy(&to, &from, 0, from.bytes);
}

am_status am__layout_copy(const struct am__layout *target, const struct am__layout *source)
{
    if (am__same_place(source, target))
        return AM_OK;
    AM__CHECK_ARG(!am__overlap(source, target), "in and out overlap");
    am__view_copy_all(target, source);
    return AM_OK;
}
