#include "reduce/subtree.h"

#include "reduce/tiles.h"
#include "util/fixed_tree.h"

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

static void reduce_terms(const struct am__reduction *reduction, struct am__terms terms, bool rounds,
                         void *out, size_t count)
{
    struct am__nodes nodes = {
        .terms = terms.list, .count = terms.count, .are_inputs = terms.are_inputs};
    am__reduce_nodes(reduction, &nodes, rounds, out, 0, count);
}

void am__reduce_subtree(const struct am__reduction *reduction, struct am__terms subtree,
                        void *partial, size_t count)
{
    reduce_terms(reduction, subtree, false, partial, count);
}

void am__reduce_root(const struct am__reduction *reduction, struct am__terms tree, void *out,
                     size_t count)
{
    reduce_terms(reduction, tree, true, out, count);
}
