#include "report/start_up.h"

#include <stdlib.h>

#include "console.h"

enum { MANY = 8 };

/* Names are interned, so their addresses tell them apart. */
static int compare_kinds(const void *one, const void *other)
{
    const struct call *a = *(struct call *const *)one, *b = *(struct call *const *)other;
    return a->name != b->name     ? COMPARE((uintptr_t)a->name, (uintptr_t)b->name)
           : a->label != b->label ? COMPARE((uintptr_t)a->label, (uintptr_t)b->label)
                                  : COMPARE(a->communicator, b->communicator);
}

static void find_repeats(struct rank *rank)
{
    struct call **calls = allocated(calloc(rank->call_count + 1, sizeof(struct call *)));
    for (size_t i = 0; i < rank->call_count; i++)
        calls[i] = &rank->calls[i];
    qsort(calls, rank->call_count, sizeof(struct call *), compare_kinds);
    for (size_t first = 0, end = 0; first < rank->call_count; first = end) {
        while (end < rank->call_count && compare_kinds(&calls[first], &calls[end]) == 0)
            end++;
        for (size_t i = first; i < end; i++)
            calls[i]->repeats = end - first >= MANY;
    }
    free(calls);
}

/* At its first layer, or else at the first call that it repeats. */
static double end_of_start_up(const struct records *records, const struct rank *rank)
{
    if (rank->layer_count)
        return records->dropped_layers ? -INFINITY : rank->layers->span.start;
    for (size_t i = 0; i < rank->call_count && !rank->has_dropped_calls; i++)
        if (rank->calls[i].repeats)
            return rank->calls[i].span.start;
    return -INFINITY;
}

void find_start_up(struct records *records)
{
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        find_repeats(rank);
        rank->running_from = end_of_start_up(records, rank);
    }
}
