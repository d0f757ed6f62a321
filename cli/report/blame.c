/* A collective waits for the rank that came last, and a send or receive for its peer. While that
 * rank was itself waiting, as in a pipeline, the blame moves on to the one that it waited for. */
#include "report/blame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "report/start_up.h"

static int compare_collectives(const void *one, const void *other)
{
    const struct call *a = *(struct call *const *)one, *b = *(struct call *const *)other;
    return a->communicator != b->communicator ? COMPARE(a->communicator, b->communicator)
                                              : COMPARE(a->number, b->number);
}

/* A member of the communicator that never came to the call; or failing that, a rank that was lost;
 * or one with no trace. */
static int missing_rank(const struct records *records, const bool *members, struct call **calls,
                        size_t count)
{
    bool came[AM_MAX_RANKS] = {0};
    int lost = NOBODY, traceless = NOBODY;
    for (size_t i = 0; i < count; i++)
        came[calls[i]->span.rank] = true;
    for (int rank = records->size; rank--;) {
        if (members[rank] && !came[rank])
            return rank;
        lost = records->ranks[rank].is_lost && !came[rank] ? rank : lost;
        traceless = records->ranks[rank].metadata ? traceless : rank;
    }
    return lost != NOBODY ? lost : traceless;
}

/* The last to come is the one that waited least, which holds however the hosts' clocks differ. */
static void find_last(const struct records *records, const bool *members, struct call **calls,
                      size_t count)
{
    const struct call *last = calls[0];
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        last = calls[i]->lead < last->lead ? calls[i] : last;
        failed |= calls[i]->failed;
    }
    int awaited = count >= (size_t)last->participants ? last->span.rank
                  : failed                            ? missing_rank(records, members, calls, count)
                                                      : NOBODY;
    for (size_t i = 0; i < count; i++)
        calls[i]->awaited = awaited;
}

static void match_within(const struct records *records, struct call **calls, size_t count)
{
    bool members[AM_MAX_RANKS] = {0};
    for (size_t i = 0; i < count; i++)
        members[calls[i]->span.rank] = true;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && calls[end]->number == calls[first]->number)
            end++;
        find_last(records, members, calls + first, end - first);
    }
}

/* One from any source has no peer until it is matched. */
static bool is_message(const struct call *call)
{
    return call->peer != NOBODY || !strcmp(call->name, "send") || !strcmp(call->name, "recv") ||
           !strcmp(call->name, "probe");
}

static void find_awaited(struct records *records)
{
    struct call **calls = NULL;
    size_t count = 0;
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        for (size_t i = 0; i < rank->call_count; i++) {
            struct call *call = &rank->calls[i];
            if (is_message(call))
                call->awaited = call->peer;
            else
                *APPEND(calls, count) = call; /* NOLINT(*-sizeof-*): of pointers */
        }
    }
    if (calls)
        qsort(calls, count, sizeof(struct call *), compare_collectives);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && calls[end]->communicator == calls[first]->communicator)
            end++;
        match_within(records, calls + first, end - first);
    }
    free(calls);
}

/* The last call that starts by then, or else the first. */
static size_t call_at(const struct rank *rank, double time)
{
    size_t low = 0;
    for (size_t high = rank->call_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(rank->calls[middle].span.start <= time ? &low : &high) = middle;
    }
    return low;
}

/* For a time in which the rank waited for no other. */
static void charge(struct rank *rank, double start, double end)
{
    double early = fmax(0, fmin(end, rank->running_from) - start);
    rank->start_up_blame += early;
    rank->blame += fmax(0, end - start) - early;
}

/* `in_chain` marks the ranks through which the blame has come, so it cannot go round. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than there are ranks
static void pass_blame(struct records *records, int culprit, double start, double end,
                       bool *in_chain)
{
    struct rank *rank = &records->ranks[culprit];
    double computing = end - start, seen = start;
    in_chain[culprit] = true;
    for (size_t i = call_at(rank, start); i < rank->call_count && rank->calls[i].span.start < end;
         i++) {
        const struct call *call = &rank->calls[i];
        double left = fmin(end, call->span.end);
        computing -= fmax(0, left - fmax(seen, call->span.start));
        seen = fmax(seen, left);
        double from = fmax(start, call->span.start);
        double until = fmin(end, call->span.start + call->span.waiting);
        if (from >= until || call->awaited == NOBODY || in_chain[call->awaited])
            continue;
        charge(rank, start, from);
        pass_blame(records, call->awaited, from, until, in_chain);
        start = until;
    }
    in_chain[culprit] = false;
    charge(rank, start, end);
    records->link_time -= computing;
}

/* Ranks that all wait while all are in the call wait for no rank. A call that has failed, or whose
 * other ranks' records are gone, proves nothing. */
static bool is_link_slow(const struct records *records)
{
    double in_calls = 0, in_all = 0;
    for (const struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        if (!rank->metadata || json_object_get(rank->metadata, "failure"))
            return false;
        for (size_t i = 0; i < rank->call_count; i++)
            in_calls +=
                rank->calls[i].span.end -
                fmax(rank->calls[i].span.start, fmin(rank->running_from, rank->calls[i].span.end));
        if (rank->call_count)
            in_all += rank->calls[rank->call_count - 1].span.end -
                      fmax(rank->running_from, rank->calls->span.start);
    }
    return records->size > 1 && records->link_time > fmax(2 * in_calls / 3, in_all / 3) &&
           records->link_time > NOTICEABLE * records->size;
}

/* A death is noticed at once, so it causes little waiting. */
static bool is_worse(const struct rank *one, const struct rank *other)
{
    return one->is_lost != other->is_lost ? one->is_lost : one->blame > other->blame;
}

int assign_blame(struct records *records)
{
    bool in_chain[AM_MAX_RANKS] = {0};
    find_start_up(records);
    find_awaited(records);
    for (int waiter = 0; waiter < records->size; waiter++) {
        const struct rank *rank = &records->ranks[waiter];
        in_chain[waiter] = true;
        for (size_t i = 0; i < rank->call_count; i++) {
            const struct call *call = &rank->calls[i];
            bool is_explained = call->awaited != NOBODY;
            records->link_time +=
                call->span.end - call->span.start - (is_explained ? 0 : call->span.waiting);
            if (is_explained && call->awaited != waiter)
                pass_blame(records, call->awaited, call->span.start,
                           call->span.start + call->span.waiting, in_chain);
        }
        in_chain[waiter] = false;
    }
    if ((records->has_slow_link = is_link_slow(records)))
        return NOBODY;
    int slowest = 0;
    for (int rank = 1; rank < records->size; rank++)
        slowest = is_worse(&records->ranks[rank], &records->ranks[slowest]) ? rank : slowest;
    return records->ranks[slowest].is_lost || records->ranks[slowest].blame > 0 ? slowest : NOBODY;
}
