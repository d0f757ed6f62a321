#include "coll/own_partials.h"

#include <stdlib.h>

#include "coll/partials.h"
#include "util/fixed_tree.h"

/* One tile is for reading, and one for each level of the deepest tree. */
enum { TILE_BYTES = 32 << 10, TILES = 17, SHORTEST_RUN = 256 };

void am__own_partials_release(struct am__own_partials *own)
{
    free(own->terms);
    free(own->tiles);
}

am_status am__own_partials_start(struct am__collective *call)
{
    struct am__own_partials *own = &call->own_partials;
    const am_parts *leaves = &call->args.extended.leaves;
    int first = (int)leaves->held.start, end = first + (int)leaves->held.length;
    for (own->count = 0; first < end; own->count++)
        first += am__largest_subtree(first, end, leaves->total);
    if (leaves->held.length > own->room) {
        free(own->terms);
        own->terms = malloc(leaves->held.length * sizeof *own->terms);
        own->room = own->terms ? leaves->held.length : 0;
        AM__CHECK_ALLOC(own->terms);
    }
    if (!own->tiles && (!call->args.in.dense || call->args.traits->scatters))
        AM__CHECK_ALLOC(own->tiles = aligned_alloc(AM__LINE, (size_t)TILES * TILE_BYTES));
    return AM_OK;
}

/* Some elements of every leaf. */
struct stretch {
    const struct am__coll_args *args;
    struct am__reduction reduction;
    struct am__view view; /* of the first leaf */
    size_t offset, count;
};

static char *shifted(const am_parts *leaves, int leaf, const char *in_first)
{
    return (char *)leaves->data[leaf] + (in_first - (const char *)leaves->data[0]);
}

static double factor_of(const struct stretch *stretch, int leaf)
{
    return stretch->args->op == AM_SCALED_SUM ? stretch->args->extended.leaves.factors[leaf] : 1;
}

static void read_leaf(const struct stretch *stretch, int leaf, char *values)
{
    const struct am__extended_args *extended = &stretch->args->extended;
    struct am__view view = stretch->view;
    struct am__conversion conversion;
    view.base = shifted(&extended->leaves, leaf, view.base);
    if (view.staging == &extended->in_conversion.staging) {
        conversion = extended->in_conversion;
        conversion.origin = (char *)extended->leaves.data[leaf];
        view.staging = &conversion.staging;
    }
    am__view_read(&view, stretch->offset, stretch->count * stretch->args->in.width, values);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree */
static void reduce_by_reading(const struct stretch *stretch, int leaf, int leaves, char *partial,
                              char *read, char *spare)
{
    if (leaves == 1) {
        bool is_plain = am__partials_are_plain(&stretch->reduction);
        read_leaf(stretch, leaf, is_plain ? partial : read);
        if (!is_plain)
            am__widen(&stretch->reduction, factor_of(stretch, leaf), read, partial, stretch->count);
        return;
    }
    int left = am__top_bit(leaves - 1);
    reduce_by_reading(stretch, leaf, left, partial, read, spare);
    reduce_by_reading(stretch, leaf + left, leaves - left, spare, read, spare + TILE_BYTES);
    if (!am__has_failed_locally(stretch->args))
        am__merge(&stretch->reduction, (const void *[]){partial, spare}, 2, partial,
                  stretch->count);
}

/* `place` is where the first leaf's elements lie, or NULL if they must be read. */
static void reduce_stretch(struct am__collective *call, const struct stretch *stretch,
                           const char *place, char *partials, size_t stride)
{
    const struct am__own_partials *own = &call->own_partials;
    const am_parts *leaves = &call->args.extended.leaves;
    int start = (int)leaves->held.start, held = (int)leaves->held.length;
    for (int leaf = 0; place && leaf < held; leaf++)
        own->terms[leaf] = (struct am__term){start + leaf, 1, shifted(leaves, leaf, place),
                                             factor_of(stretch, leaf)};
    for (int leaf = 0, count; leaf < held; leaf += count, partials += stride) {
        count = am__largest_subtree(start + leaf, start + held, leaves->total);
        if (place)
            am__parallel_reduce_subtree(&call->link->parallel, &stretch->reduction,
                                        (struct am__terms){own->terms + leaf, count, true},
                                        partials, stretch->count);
        else
            reduce_by_reading(stretch, leaf, count, partials, own->tiles, own->tiles + TILE_BYTES);
    }
}

bool am__make_partials(struct am__collective *call, const struct am__layout *part, size_t offset,
                       size_t count, char *partials)
{
    struct stretch stretch = {.args = &call->args, .reduction = am__reduction_of(&call->args)};
    size_t width = part->width, wide = am__partial_width(&stretch.reduction);
    am__view_of(&stretch.view, part);
    const struct am__view *view = &stretch.view;
    bool lies_in_runs = view->ndim == 0 || (!view->staging && view->run >= SHORTEST_RUN);
    for (size_t done = 0; done < count && call->own_partials.count; done += stretch.count) {
        size_t bytes = TILE_BYTES / wide * width;
        stretch.offset = offset + done * width;
        const char *place = lies_in_runs ? am__view_locate(view, stretch.offset, &bytes) : NULL;
        stretch.count = am__min(count - done, bytes / width);
        reduce_stretch(call, &stretch, place, partials + done * wide, count * wide);
    }
    return !am__has_failed_locally(&call->args);
}

const char *am__find_partials(struct am__collective *call, const struct am__layout *part,
                              size_t offset, size_t count, char *buffer)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    if (call->args.extended.leaves.held.length == 1 && part->dense &&
        am__partials_are_plain(&reduction))
        return part->base + offset;
    return am__make_partials(call, part, offset, count, buffer) ? buffer : NULL;
}
