#include "report/layers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

static am_kind kind_named(const char *name)
{
    if (strncmp(name, "exact_", strlen("exact_")) == 0)
        return AM_ALL_REDUCE;
    am_kind kind = AM_EXCLUSIVE_SCAN;
    while (kind && strcmp(name, am_kind_name(kind)) != 0)
        kind--;
    return kind;
}

/* Each layer is a call, and the computing that leads up to it. */
static void make_layers_of_calls(struct records *records, struct rank *rank)
{
    for (size_t i = 0; i < rank->call_count; i++) {
        const struct call *call = &rank->calls[i];
        am_kind kind = kind_named(call->name);
        bool remote = kind == AM_ALL_TO_ALL || (kind >= AM_SEND && kind <= AM_EXCHANGE);
        json_t *name = json_sprintf(*call->label ? "%s: %s" : "%s", call->name, call->label);
        struct layer *layer = APPEND(rank->layers, rank->layer_count);
        *layer = (struct layer){call->span,
                                intern(records, json_string_value(allocated(name))),
                                call->repeats ? EACH_CALL : (int64_t)call->number,
                                call->number,
                                call->communicator,
                                .collectives = kind && !remote,
                                .bytes_sent = call->bytes_sent,
                                .remote = remote};
        if (i || !rank->has_dropped_calls)
            layer->span.start = fmin(call->span.start, i ? call[-1].span.end : rank->span.start);
        if (layer->span.start < rank->running_from && call->repeats)
            layer->span.start = call->span.start; /* what came before is start-up */
        json_decref(name);
    }
}

static void add_transfers(struct rank *rank)
{
    for (size_t i = 0, at = 0; i < rank->call_count && rank->layer_count; i++) {
        const struct span *call = &rank->calls[i].span;
        double middle = (call->start + call->end) / 2;
        while (at + 1 < rank->layer_count && rank->layers[at + 1].span.start <= middle)
            at++;
        if (rank->layers[at].span.start <= middle && middle <= rank->layers[at].span.end)
            rank->layers[at].transfer += call->end - call->start - call->waiting;
    }
}

static int compare_places(const struct layer *a, const struct layer *b)
{
    return a->name != b->name     ? strcmp(a->name, b->name)
           : a->index != b->index ? COMPARE(a->index, b->index)
                                  : COMPARE(a->communicator, b->communicator);
}

static int compare_layers(const void *one, const void *other)
{
    const struct layer *a = *(const struct layer *const *)one,
                       *b = *(const struct layer *const *)other;
    int order = compare_places(a, b);
    return order ? order : COMPARE(a->order, b->order);
}

/* Over the median of the others, which it reorders. */
static double excess_over(double own, double *others, size_t count)
{
    sort_doubles(others, count);
    return own - (count ? others[(count - 1) / 2] : 0);
}

/* For layers of one name and index, in order. Ranks may run different layers in between, so each
 * rank's nth belongs with the others' nth. */
static void number_by_repetition(struct layer **layers, size_t count, uint64_t *repetitions)
{
    for (size_t i = 0; i < count; i++)
        layers[i]->order = repetitions[layers[i]->span.rank]++;
    for (size_t i = 0; i < count; i++)
        repetitions[layers[i]->span.rank] = 0;
    qsort(layers, count, sizeof(struct layer *), compare_layers);
}

/* A run is the layers that ranks made together. */
static size_t count_runs(struct layer_totals *totals, struct layer **layers, size_t count,
                         const struct layer *very_first)
{
    size_t runs = 0;
    for (size_t at = 0; at < count; runs++) {
        uint64_t order = layers[at]->order, in = 0, out = 0, collectives = 0;
        bool remote = false, is_first = false;
        for (; at < count && layers[at]->order == order; at++) {
            in += layers[at]->items_in;
            out += layers[at]->items_out;
            collectives =
                layers[at]->collectives > collectives ? layers[at]->collectives : collectives;
            remote |= layers[at]->remote;
            is_first |= layers[at] == very_first;
        }
        uint64_t peak = is_first && in > out ? in : out;
        totals->peak_items = peak > totals->peak_items ? peak : totals->peak_items;
        totals->collectives += collectives;
        totals->remote_layers += remote;
    }
    totals->layers += runs;
    return runs;
}

struct share {
    bool ran;
    double compute, items;
};

static void compare_ranks(struct cost *cost, const struct share *shares, const int *ranks,
                          size_t count, int suspect)
{
    double others[AM_MAX_RANKS], items = 0, most_items = 0;
    size_t other_count = 0;
    cost->busiest = ranks[0];
    cost->is_alone = count == 1;
    for (const int *rank = ranks; rank < ranks + count; rank++) {
        const struct share *share = &shares[*rank];
        items += share->items;
        most_items = fmax(most_items, share->items);
        cost->busiest = share->compute > shares[cost->busiest].compute ? *rank : cost->busiest;
        if (*rank != suspect)
            others[other_count++] = share->compute;
    }
    cost->compute /= (double)count;
    cost->waiting /= (double)count;
    cost->transfer /= (double)count;
    cost->item_imbalance = items > 0 ? most_items * (double)count / items : 1;
    cost->compute_imbalance = cost->compute > 0 ? shares[cost->busiest].compute / cost->compute : 1;
    if (other_count < count)
        cost->excess = excess_over(shares[suspect].compute, others, other_count);
}

/* `shares` is by rank, and all zero before and after. */
static struct cost cost_of(struct layer **layers, size_t count, struct share *shares, int suspect)
{
    struct cost cost = {layers[0]->name, layers[0]->index, .first_start = INFINITY};
    int ranks[AM_MAX_RANKS];
    size_t rank_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct layer *layer = layers[i];
        struct share *share = &shares[layer->span.rank];
        double compute = compute_in(&layer->span, layer->transfer);
        if (!share->ran)
            ranks[rank_count++] = layer->span.rank;
        *share =
            (struct share){true, share->compute + compute, share->items + (double)layer->items_in};
        cost.first_start = fmin(cost.first_start, layer->span.start);
        cost.compute += compute;
        cost.waiting += layer->span.waiting;
        cost.transfer += layer->transfer;
        cost.bytes_sent += layer->bytes_sent;
    }
    if (rank_count)
        compare_ranks(&cost, shares, ranks, rank_count, suspect);
    while (rank_count)
        shares[ranks[--rank_count]] = (struct share){0};
    return cost;
}

static double compute_in_start_up(const struct rank *rank)
{
    double time = fmax(0, rank->running_from - rank->span.start);
    for (size_t i = 0; i < rank->call_count && rank->calls[i].span.end <= rank->running_from; i++)
        time -= rank->calls[i].span.end - rank->calls[i].span.start;
    return fmax(0, time);
}

static double compute_outside_layers(const struct rank *rank)
{
    double outside = compute_in(&rank->span, rank->transfer);
    for (size_t i = 0; i < rank->layer_count; i++)
        outside -= compute_in(&rank->layers[i].span, rank->layers[i].transfer);
    /* After its last call a rank holds nobody up. */
    double idle_from =
        rank->call_count ? rank->calls[rank->call_count - 1].span.end : rank->span.end;
    if (rank->layer_count)
        idle_from = fmax(idle_from, rank->layers[rank->layer_count - 1].span.end);
    return outside - (rank->span.end - idle_from) - compute_in_start_up(rank);
}

static double excess_outside_layers(const struct records *records, int suspect)
{
    double others[AM_MAX_RANKS];
    size_t count = 0;
    if (suspect == NOBODY || !records->marked || records->dropped_layers || records->dropped_calls)
        return 0;
    for (int rank = 0; rank < records->size; rank++)
        if (rank != suspect && records->ranks[rank].metadata)
            others[count++] = compute_outside_layers(&records->ranks[rank]);
    return excess_over(compute_outside_layers(&records->ranks[suspect]), others, count);
}

static int compare_costs(const void *one, const void *other)
{
    return COMPARE(total_of(other), total_of(one));
}

struct layer_totals sum_layers(struct records *records, int suspect)
{
    struct layer **layers = NULL, *very_first = NULL;
    size_t count = 0;
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        if (!records->marked)
            make_layers_of_calls(records, rank);
        add_transfers(rank);
        for (size_t i = 0; i < rank->layer_count; i++)
            *APPEND(layers, count) = &rank->layers[i]; /* NOLINT(*-sizeof-*): of pointers */
        if (rank->layers && (!very_first || rank->layers->span.start < very_first->span.start))
            very_first = rank->layers;
    }
    struct layer_totals totals = {.excess_outside = excess_outside_layers(records, suspect)};
    struct share shares[AM_MAX_RANKS] = {0};
    uint64_t repetitions[AM_MAX_RANKS] = {0};
    if (!layers)
        return totals;
    qsort(layers, count, sizeof(struct layer *), compare_layers);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && compare_places(layers[first], layers[end]) == 0)
            end++;
        if (records->marked && !records->dropped_layers)
            number_by_repetition(layers + first, end - first, repetitions);
        struct cost cost = cost_of(layers + first, end - first, shares, suspect);
        if (suspect != NOBODY && cost.first_start < records->ranks[suspect].running_from &&
            !records->marked && cost.index != EACH_CALL)
            cost.excess = 0; /* it is part of the start-up */
        cost.runs = count_runs(&totals, layers + first, end - first, very_first);
        *APPEND(totals.costs, totals.cost_count) = cost;
    }
    if (totals.costs)
        qsort(totals.costs, totals.cost_count, sizeof *totals.costs, compare_costs);
    free(layers);
    return totals;
}
