#include "reduce/subtree.h"

#include <string.h>

#include "tensor/dtype.h"
#include "util/fixed_tree.h"

enum { MOST_AT_ONCE = 8, TILE_BYTES = 4096 };

struct am__terms am__take_subtree(struct am__terms *terms, const struct am__reduction *reduction)
{
    const struct am__term *list = terms->list;
    int end = list[0].first, count = 0;
    for (int i = 0; i < terms->count && list[i].first == end; i++)
        end += list[i].ranks;
    end = list[0].first + am__largest_subtree(list[0].first, end, reduction->parts);
    while (count < terms->count && list[count].first < end)
        count++;
    terms->list += count;
    terms->count -= count;
    return (struct am__terms){list, count, terms->are_inputs};
}

/* Whether a kernel, which pairs its parts as if they were leaves, follows the tree. */
static bool is_one_level(struct am__terms subtree)
{
    bool alike = subtree.count <= MOST_AT_ONCE;
    for (int i = 1; i < subtree.count - 1; i++)
        alike &= subtree.list[i].ranks == subtree.list[0].ranks;
    return alike && subtree.list[subtree.count - 1].ranks <= subtree.list[0].ranks;
}

static bool needs_widening(const struct am__reduction *reduction, struct am__terms subtree)
{
    return subtree.are_inputs && !am__partials_are_plain(reduction);
}

static void merge_level(const struct am__reduction *reduction, struct am__terms subtree, size_t at,
                        char *partial, size_t count)
{
    const void *inputs[MOST_AT_ONCE];
    for (int i = 0; i < subtree.count; i++)
        inputs[i] = subtree.list[i].values + at * am__partial_width(reduction);
    am__merge(reduction, inputs, subtree.count, partial, count);
}

/* At most a tile, from element `at` on. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree */
static void reduce_tile(const struct am__reduction *reduction, struct am__terms subtree, size_t at,
                        char *partial, size_t count)
{
    const struct am__term *list = subtree.list;
    if (!needs_widening(reduction, subtree) && is_one_level(subtree)) {
        merge_level(reduction, subtree, at, partial, count);
        return;
    }
    if (subtree.count == 1) {
        am__widen(reduction, list->factor, list->values + at * am__width(reduction->dtype), partial,
                  count);
        return;
    }
    struct am__terms left = subtree, right = subtree;
    int middle = list->first + am__top_bit(am__ranks_of(subtree) - 1);
    while (right.list->first < middle)
        right.list++, right.count--;
    left.count -= right.count;
    _Alignas(AM__LINE) char other[TILE_BYTES];
    reduce_tile(reduction, right, at, other, count);
    reduce_tile(reduction, left, at, partial, count);
    am__merge(reduction, (const void *[]){partial, other}, 2, partial, count);
}

static void reduce_in_tiles(const struct am__reduction *reduction, struct am__terms subtree,
                            bool rounds, char *out, size_t count)
{
    size_t wide = am__partial_width(reduction), width = rounds ? am__width(reduction->dtype) : wide;
    _Alignas(AM__LINE) char tile[TILE_BYTES];
    for (size_t at = 0, part; at < count; at += part) {
        part = am__min(count - at, TILE_BYTES / wide);
        reduce_tile(reduction, subtree, at, tile, part);
        if (rounds)
            am__round_partials(reduction, tile, out + at * width, part);
        else
            memcpy(out + at * width, tile, part * width);
    }
}

void am__reduce_subtree(const struct am__reduction *reduction, struct am__terms subtree,
                        void *partial, size_t count)
{
    if (subtree.count == 1 || (!needs_widening(reduction, subtree) && is_one_level(subtree)))
        reduce_tile(reduction, subtree, 0, partial, count); /* which then needs no tile's room */
    else
        reduce_in_tiles(reduction, subtree, false, partial, count);
}

void am__reduce_root(const struct am__reduction *reduction, struct am__terms tree, void *out,
                     size_t count)
{
    if (am__partials_are_plain(reduction)) {
        am__reduce_subtree(reduction, tree, out, count);
    } else if (tree.are_inputs && tree.count <= MOST_AT_ONCE) {
        const void *inputs[MOST_AT_ONCE];
        double factors[MOST_AT_ONCE];
        for (int i = 0; i < tree.count; i++) {
            inputs[i] = tree.list[i].values;
            factors[i] = tree.list[i].factor;
        }
        am__reduce(&(struct am__reduction){reduction->dtype, reduction->op, tree.count, factors},
                   inputs, out, count);
    } else {
        reduce_in_tiles(reduction, tree, true, out, count);
    }
}
