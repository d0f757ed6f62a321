#include "coll/forest.h"

#include <stdlib.h>

#include "coll/collective.h"

static void forget_subtrees(struct am__forest *forest)
{
    am__teams_destroy(forest->teams);
    free(forest->subtrees);
    free(forest->terms);
    *forest = (struct am__forest){.lists = forest->lists, .held = forest->held};
}

void am__forest_release(struct am__forest *forest)
{
    forget_subtrees(forest);
    free(forest->lists);
    free(forest->held);
}

static int compare_runs(const void *one, const void *other)
{
    const struct am__run *a = one, *b = other;
    return a->first != b->first ? a->first - b->first : a->rank - b->rank;
}

static am_status read_runs(const struct am__collective *call, struct am__run *list, int *count)
{
    size_t leaves = (size_t)call->args.extended.leaves.total;
    bool is_sorted = true;
    for (int rank = 0; rank < call->args.size; rank++) {
        am_range run = {(size_t)rank, 1};
        if (call->args.tells_run) {
            const struct am__header *header = am__header_from(&call->exchange, rank);
            bool is_whole =
                am__slot_bytes(header) >= sizeof header->word + sizeof header->own.length;
            run = am__unpack_run(is_whole ? header->own.length : UINT64_MAX);
            AM__CHECK_FORMAT(run.start + run.length <= leaves, "rank %d's header is garbled", rank);
        }
        if (!run.length)
            continue;
        is_sorted &= !*count || list[*count - 1].first <= (int)run.start;
        list[(*count)++] = (struct am__run){(int)run.start, (int)run.length, rank};
    }
    if (!is_sorted)
        qsort(list, (size_t)*count, sizeof *list, compare_runs);
    return AM_OK;
}

static am_status check_cover(const struct am__runs *runs)
{
    for (int i = 0, end = 0; i <= runs->count; i++) {
        int next = i < runs->count ? runs->list[i].first : runs->leaves;
        if (next < end)
            return am__fail(AM_ERR_MISMATCH, "rank %d and rank %d both hold part %d of %d",
                            runs->list[i - 1].rank, runs->list[i].rank, next, runs->leaves);
        if (next == end + 1)
            return am__fail(AM_ERR_MISMATCH, "no rank holds part %d of %d", end, runs->leaves);
        if (next > end)
            return am__fail(AM_ERR_MISMATCH, "no rank holds parts %d to %d of %d", end, next - 1,
                            runs->leaves);
        end += i < runs->count ? runs->list[i].count : 0;
    }
    return AM_OK;
}

static am_status find_subtrees(struct am__forest *forest, const struct am__link *link,
                               struct am__runs runs)
{
    forget_subtrees(forest);
    runs.list = memcpy(forest->lists, runs.list, (size_t)runs.count * sizeof *runs.list);
    const struct am__groups ranks = {&runs, NULL, 0, link->size};
    forest->most = am__count_subtrees(&ranks, link->size, forest->held);
    for (int rank = 0; rank < link->size; rank++)
        forest->count += forest->held[rank];
    AM__ASSUME(forest->count > 0);
    forest->subtrees = malloc((size_t)forest->count * sizeof *forest->subtrees);
    forest->terms = malloc((size_t)forest->count * sizeof *forest->terms);
    forest->teams = link->teams ? am__teams_with_runs(link->teams, link->rank, &runs) : NULL;
    AM__CHECK_ALLOC(forest->subtrees && forest->terms && (forest->teams || !link->teams));
    am__list_subtrees(&ranks, forest->subtrees);
    forest->runs = runs;
    return AM_OK;
}

am_status am__resolve_forest(struct am__collective *call)
{
    struct am__forest *forest = &call->forest;
    size_t ranks = (size_t)call->args.size;
    if (!forest->lists)
        AM__CHECK_ALLOC(forest->lists = malloc(2 * ranks * sizeof *forest->lists));
    if (!forest->held)
        AM__CHECK_ALLOC(forest->held = malloc(ranks * sizeof *forest->held));
    struct am__runs runs = {forest->lists + ranks, 0, call->args.extended.leaves.total};
    AM__TRY(read_runs(call, forest->lists + ranks, &runs.count));
    AM__TRY(check_cover(&runs));
    if (runs.count != forest->runs.count ||
        memcmp(runs.list, forest->lists, (size_t)runs.count * sizeof *runs.list) != 0)
        AM__TRY(find_subtrees(forest, call->link, runs));
    call->teams = forest->teams;
    return AM_OK;
}

struct am__terms am__forest_terms(struct am__forest *forest, const void *const *partials,
                                  size_t stride)
{
    for (int i = 0; i < forest->count; i++) {
        const struct am__subtree *subtree = &forest->subtrees[i];
        const char *values =
            (const char *)partials[subtree->child] + (size_t)subtree->index * stride;
        forest->terms[i] = (struct am__term){subtree->first, subtree->leaves, values, 1};
    }
    return (struct am__terms){forest->terms, forest->count, false};
}
