#include "report/summary.h"

#include <math.h>

#include "console.h"
#include "report/blame.h"
#include "units.h"

enum { REPORT_VERSION = 1 };

/* In whole nanoseconds, as anything finer comes from rounding. */
static double seconds(double microseconds)
{
    return floor(microseconds * 1e3 + 0.5) / 1e9;
}

static json_t *title_of(const struct records *records, const struct cost *cost)
{
    if (!records->marked && cost->index == EACH_CALL)
        return json_sprintf("each %s", cost->name);
    return json_sprintf(records->marked ? "%s [%lld]" : "%s #%lld", cost->name,
                        (long long)cost->index);
}

static json_t *describe_cost(const struct records *records, const struct cost *cost)
{
    return json_pack("{s:s, s:I, s:o, s:I, s:f, s:f, s:f, s:f, s:I, s:f, s:f, s:i}", "name",
                     cost->name, "index", (json_int_t)cost->index, "title", title_of(records, cost),
                     "runs", (json_int_t)cost->runs, "first_start_s", seconds(cost->first_start),
                     "compute_s", seconds(cost->compute), "waiting_s", seconds(cost->waiting),
                     "transfer_s", seconds(cost->transfer), "bytes_sent",
                     (json_int_t)cost->bytes_sent, "imbalance", cost->item_imbalance,
                     "compute_imbalance", cost->compute_imbalance, "busiest_rank", cost->busiest);
}

static json_t *describe_last_call(const struct rank *rank)
{
    if (!rank->call_count)
        return json_null();
    const struct call *call = &rank->calls[rank->call_count - 1];
    return json_sprintf(*call->label ? "%s #%llu \"%s\"" : "%s #%llu", call->name,
                        (unsigned long long)call->number, call->label);
}

static json_t *describe_rank(const struct rank *rank, int number)
{
    json_t *metadata = rank->metadata;
    if (!metadata)
        return json_pack("{s:i, s:b, s:f}", "rank", number, "traced", false, "waited_for_s",
                         seconds(rank->blame));
    return json_pack("{s:i, s:b, s:O, s:f, s:f, s:f, s:f, s:f, s:O, s:O, s:o, s:O?}", "rank",
                     number, "traced", true, "host", json_object_get(metadata, "host"), "compute_s",
                     seconds(compute_in(&rank->span, rank->transfer)), "waiting_s",
                     seconds(rank->span.waiting), "transfer_s", seconds(rank->transfer),
                     "waited_for_s", seconds(rank->blame + rank->start_up_blame),
                     "waited_for_at_start_s", seconds(rank->start_up_blame), "bytes_sent",
                     json_object_get(metadata, "bytes_sent"), "rows_sent",
                     json_object_get(metadata, "rows_sent"), "last_call", describe_last_call(rank),
                     "failure", json_object_get(metadata, "failure"));
}

static uint64_t rows_exchanged(const struct records *records)
{
    uint64_t rows = 0;
    for (int from = 0; from < records->size; from++) {
        const json_t *sent = json_object_get(records->ranks[from].metadata, "rows_sent");
        for (int to = 0; to < records->size; to++)
            rows += to == from ? 0 : (uint64_t)json_integer_value(json_array_get(sent, (size_t)to));
    }
    return rows;
}

/* Where the slowest rank fell furthest behind; NULL if that was in no layer. */
static const struct cost *worst_layer(const struct layer_totals *totals)
{
    const struct cost *worst = NULL;
    for (size_t i = 0; i < totals->cost_count; i++)
        if (totals->costs[i].excess > (worst ? worst->excess : fmax(totals->excess_outside, 0)))
            worst = &totals->costs[i];
    return worst;
}

static json_t *place_of_delay(const struct records *records, const struct layer_totals *totals,
                              int slowest)
{
    const struct cost *worst = worst_layer(totals);
    if (!records->ranks[slowest].metadata)
        return json_string(", which left no trace");
    if (!worst && totals->excess_outside <= 0)
        return json_string("");
    json_t *title = worst ? title_of(records, worst) : json_string("any layer");
    json_t *place =
        json_sprintf(", which %s most time, %s, %s %s", worst && worst->is_alone ? "spent" : "lost",
                     time_text(seconds(worst ? worst->excess : totals->excess_outside)).text,
                     !worst            ? "outside"
                     : records->marked ? "in layer"
                                       : "before",
                     json_string_value(title));
    json_decref(title);
    return place;
}

/* Of all waiting, the share in calls that were not dropped. */
static double explained_share(const struct records *records)
{
    double kept = 0, all = 0;
    for (const struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        all += rank->span.waiting;
        for (size_t i = 0; i < rank->call_count; i++)
            kept += rank->calls[i].span.waiting;
    }
    return records->dropped_calls && kept < all ? kept / all : 1;
}

static json_t *main_verdict(const struct records *records, const struct layer_totals *totals,
                            int slowest)
{
    char opening[128] = "The";
    if (records->has_slow_link)
        return json_sprintf(
            "The links set the pace, and no rank: each rank spent %s on average in calls "
            "while none of their ranks was computing.",
            time_text(seconds(records->link_time / records->size)).text);
    if (slowest == NOBODY)
        return json_string("No rank waited for another.");
    if (records->ranks[slowest].is_lost)
        snprintf(opening, sizeof opening, "Rank %d was lost. The", slowest);
    else if (records->dropped_calls)
        snprintf(opening, sizeof opening,
                 "In the latest calls, which hold %.0f%% of all waiting, the",
                 100 * explained_share(records));
    json_t *place = place_of_delay(records, totals, slowest);
    json_t *sentence = json_sprintf("%s other ranks waited %s in all for rank %d%s.", opening,
                                    time_text(seconds(records->ranks[slowest].blame)).text, slowest,
                                    json_string_value(place));
    json_decref(place);
    return sentence;
}

/* The start-up is told only if it cost a fair part of what the slowest rank did. */
static json_t *verdict(const struct records *records, const struct layer_totals *totals,
                       int slowest)
{
    const struct rank *latest = records->ranks;
    for (const struct rank *rank = latest; rank < records->ranks + records->size; rank++)
        latest = rank->start_up_blame > latest->start_up_blame ? rank : latest;
    json_t *first = main_verdict(records, totals, slowest);
    if (latest->start_up_blame <
        fmax(NOTICEABLE, slowest == NOBODY ? 0 : records->ranks[slowest].blame / 4))
        return first;
    json_t *both = json_sprintf(
        "%s Apart from that, they waited %s in all for rank %d to start.", json_string_value(first),
        time_text(seconds(latest->start_up_blame)).text, (int)(latest - records->ranks));
    json_decref(first);
    return both;
}

json_t *summarise(const struct records *records, const struct layer_totals *totals, int slowest,
                  size_t most_layers)
{
    json_t *ranks = json_array(), *costs = json_array();
    double end = 0;
    for (int rank = 0; rank < records->size; rank++) {
        json_array_append_new(ranks, describe_rank(&records->ranks[rank], rank));
        end = fmax(end, records->ranks[rank].span.end);
    }
    for (size_t i = 0; i < totals->cost_count && i < most_layers; i++)
        json_array_append_new(costs, describe_cost(records, &totals->costs[i]));
    const struct cost *worst = worst_layer(totals);
    return allocated(
        json_pack("{s:i, s:o, s:o?, s:o?, s:f, s:b, s:I, s:I, s:I, s:I, s:I, s:o?, s:I, s:I, s:f, "
                  "s:b, s:o, s:o}",
                  "version", REPORT_VERSION, "verdict", verdict(records, totals, slowest),
                  "slowest_rank", slowest == NOBODY ? NULL : json_integer(slowest), "slowest_layer",
                  worst ? describe_cost(records, worst) : NULL, "seconds", seconds(end), "marked",
                  records->marked, "layers", (json_int_t)totals->layers, "local_layers",
                  (json_int_t)(totals->layers - totals->remote_layers), "remote_layers",
                  (json_int_t)totals->remote_layers, "collectives", (json_int_t)totals->collectives,
                  "rows_exchanged", (json_int_t)rows_exchanged(records), "peak_items",
                  records->marked ? json_integer((json_int_t)totals->peak_items) : NULL,
                  "dropped_calls", (json_int_t)records->dropped_calls, "dropped_layers",
                  (json_int_t)records->dropped_layers, "explained_share", explained_share(records),
                  "slow_link", records->has_slow_link, "ranks", ranks, "costliest_layers", costs));
}
