/* A collective waits for the rank that came last, and a send or receive for its peer. While that
 * rank was itself waiting, as in a pipeline, the blame moves on to the one that it waited for. */
#include "report/blame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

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

/* `in_chain` marks the ranks through which the blame has come, so it cannot go round. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than there are ranks
static void pass_blame(struct records *records, int culprit, double start, double end,
                       bool *in_chain)
{
    struct rank *rank = &records->ranks[culprit];
    double own = end - start;
    in_chain[culprit] = true;
    for (size_t i = call_at(rank, start); i < rank->call_count && rank->calls[i].span.start < end;
         i++) {
        const struct call *call = &rank->calls[i];
        double from = fmax(start, call->span.start);
        double until = fmin(end, call->span.start + call->span.waiting);
        if (from >= until || call->awaited == NOBODY || in_chain[call->awaited])
            continue;
        pass_blame(records, call->awaited, from, until, in_chain);
        own -= until - from;
        start = until;
    }
    in_chain[culprit] = false;
    rank->blame += own;
}

/* A death is noticed at once, so it causes little waiting. */
static bool is_worse(const struct rank *one, const struct rank *other)
{
    return one->is_lost != other->is_lost ? one->is_lost : one->blame > other->blame;
}

int assign_blame(struct records *records)
{
    bool in_chain[AM_MAX_RANKS] = {0};
    find_awaited(records);
    for (int waiter = 0; waiter < records->size; waiter++) {
        const struct rank *rank = &records->ranks[waiter];
        in_chain[waiter] = true;
        for (size_t i = 0; i < rank->call_count; i++) {
            const struct call *call = &rank->calls[i];
            if (call->awaited != NOBODY && call->awaited != waiter)
                pass_blame(records, call->awaited, call->span.start,
                           call->span.start + call->span.waiting, in_chain);
        }
        in_chain[waiter] = false;
    }
    int slowest = 0;
    for (int rank = 1; rank < records->size; rank++)
        slowest = is_worse(&records->ranks[rank], &records->ranks[slowest]) ? rank : slowest;
    return records->ranks[slowest].is_lost || records->ranks[slowest].blame > 0 ? slowest : NOBODY;
}
