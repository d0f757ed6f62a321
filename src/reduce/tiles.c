#include "reduce/tiles.h"

#include "tensor/dtype.h"

enum { TILE_BYTES = 4096 }; /* of partials, on the stack for each level of the tree */

_Static_assert((int)TILE_BYTES >= (int)AM__WIDEST_COMBINED, "a tile holds an element");

struct tile {
    const struct am__reduction *reduction;
    const struct am__nodes *nodes;
    size_t first, count; /* elements */
};

/* Some of the nodes, which make up a subtree too. */
struct run {
    int start, end;
};

static struct am__term term_at(const struct am__nodes *nodes, int index)
{
    if (nodes->terms)
        return nodes->terms[index];
    return (struct am__term){index, 1, nodes->inputs[index],
                             nodes->factors ? nodes->factors[index] : 1};
}

/* Whether a kernel, which pairs its parts as if they were leaves, follows the tree. */
static bool suits_a_kernel(const struct tile *tile, struct run run)
{
    const struct am__nodes *nodes = tile->nodes;
    if (run.end - run.start > (tile->reduction->combiner ? 2 : AM__MOST_LEAVES))
        return false;
    if (nodes->are_inputs)
        return true;
    const struct am__term *terms = nodes->terms;
    for (int i = run.start + 1; i < run.end - 1; i++)
        if (terms[i].ranks != terms[run.start].ranks)
            return false;
    return terms[run.end - 1].ranks <= terms[run.start].ranks;
}

static int start_of_right_child(const struct am__nodes *nodes, struct run run)
{
    if (nodes->are_inputs)
        return run.start + am__top_bit(run.end - run.start - 1);
    struct am__terms subtree = {nodes->terms + run.start, run.end - run.start, false};
    int middle = subtree.list->first + am__top_bit(am__ranks_of(subtree) - 1), index = run.start;
    while (nodes->terms[index].first < middle)
        index++;
    return index;
}

/* Only the inputs of the whole tree can be rounded in the same pass. */
static void run_kernel(const struct tile *tile, struct run run, bool rounds, void *out)
{
    struct am__reduction reduction = *tile->reduction;
    bool are_inputs = tile->nodes->are_inputs;
    size_t width = are_inputs ? am__width(reduction.dtype) : am__partial_width(&reduction);
    const void *values[AM__MOST_LEAVES];
    double factors[AM__MOST_LEAVES];
    int count = run.end - run.start;
    for (int i = 0; i < count; i++) {
        struct am__term term = term_at(tile->nodes, run.start + i);
        values[i] = term.values + tile->first * width;
        factors[i] = term.factor;
    }
    reduction.factors = factors;
    if (rounds)
        am__reduce(&reduction, values, out, tile->count);
    else if (are_inputs)
        am__widen_leaves(&reduction, &(struct am__leaves){values, factors, count}, out,
                         tile->count);
    else
        am__merge(&reduction, values, count, out, tile->count);
}

/* Writes to `partial` only once it has read all nodes, so that may be one of them. The left child
 * waits in `scratch`, which may be `partial`. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree */
static void reduce_tile(const struct tile *tile, struct run run, char *partial, char *scratch)
{
    if (suits_a_kernel(tile, run)) {
        run_kernel(tile, run, false, partial);
        return;
    }
    _Alignas(AM__LINE) char right[TILE_BYTES];
    int middle = start_of_right_child(tile->nodes, run);
    reduce_tile(tile, (struct run){run.start, middle}, scratch, scratch);
    reduce_tile(tile, (struct run){middle, run.end}, right, right);
    am__merge(tile->reduction, (const void *[]){scratch, right}, 2, partial, tile->count);
}

void am__reduce_nodes(const struct am__reduction *reduction, const struct am__nodes *nodes,
                      bool rounds, void *out, size_t first, size_t count)
{
    struct tile tile = {reduction, nodes, first, count};
    struct run all = {0, nodes->count};
    rounds &= !am__partials_are_plain(reduction);
    size_t wide = am__partial_width(reduction), width = rounds ? am__width(reduction->dtype) : wide;
    if (suits_a_kernel(&tile, all) && (!rounds || nodes->are_inputs)) {
        run_kernel(&tile, all, rounds, (char *)out + first * width);
        return;
    }
    _Alignas(AM__LINE) char scratch[TILE_BYTES];
    for (size_t end = first + count; tile.first < end; tile.first += tile.count) {
        char *place = (char *)out + tile.first * width;
        tile.count = am__min(end - tile.first, TILE_BYTES / wide);
        reduce_tile(&tile, all, rounds ? scratch : place, scratch);
        if (rounds)
            am__round_partials(reduction, scratch, place, tile.count);
    }
}
