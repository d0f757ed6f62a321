#include "coll/given_parts.h"

#include <stdlib.h>

/* The bytes of a part that is not empty. */
struct interval {
    uintptr_t start, end;
    int rank;
};

static am_status count_blocks(const struct am__coll_args *args, const char *name, int rank,
                              size_t elements, size_t *blocks)
{
    size_t unit = am__args_unit(args, 0);
    *blocks = elements / unit;
    AM__CHECK_ARG(elements % unit == 0, "%s[%d] is %zu, which is not whole blocks of %zu", name,
                  rank, elements, unit);
    return AM_OK;
}

static am_status expect_parts(struct am__coll_args *args)
{
    size_t start = 0;
    for (int rank = 0; rank < args->size; rank++) {
        am_range *range = &args->receive_ranges[rank];
        AM__TRY(count_blocks(args, "recv_counts", rank, args->parts->recv_counts[rank],
                             &range->length));
        range->start = start;
        start += range->length;
    }
    return AM_OK;
}

/* As in MPI, the displacement of an empty part means nothing. */
static am_status displace(const struct am__coll_args *args, const char *name,
                          const size_t *displacements, am_range *ranges, struct am__layout *whole)
{
    size_t room = am__min(PTRDIFF_MAX, UINTPTR_MAX - (uintptr_t)whole->base) / whole->width;
    size_t extent = 0;
    for (int rank = 0; rank < args->size; rank++) {
        am_range *range = &ranges[rank];
        if (!range->length)
            continue;
        AM__TRY(count_blocks(args, name, rank, displacements[rank], &range->start));
        AM__CHECK_ARG(range->start <= room && range->length <= room - range->start,
                      "%s[%d] is %zu, so that its part ends beyond an address space", name, rank,
                      displacements[rank]);
        extent = am__max(extent, range->start + range->length);
    }
    whole->shape[0] = extent;
    whole->bytes = extent * whole->width;
    return AM_OK;
}

static bool are_packed(const am_range *ranges, int count)
{
    size_t end = 0;
    for (int rank = 0; rank < count; end += ranges[rank++].length)
        if (ranges[rank].length && ranges[rank].start != end)
            return false;
    return true;
}

static struct interval interval_of(const struct am__layout *part, int rank)
{
    return (struct interval){(uintptr_t)part->base, (uintptr_t)part->base + part->bytes, rank};
}

static int compare_starts(const void *left, const void *right)
{
    const struct interval *one = left, *other = right;
    return one->start == other->start  ? one->rank - other->rank
           : one->start < other->start ? -1
                                       : 1;
}

/* Returns how many there are. They are in the order of their addresses. */
static size_t list_received(const struct am__coll_args *args, struct interval *intervals)
{
    size_t count = 0;
    bool is_sorted = true;
    for (int rank = 0; rank < (args->traits->gathers ? args->size : 1); rank++) {
        struct am__layout part;
        am__incoming_part(args, rank, &part);
        if (!part.bytes)
            continue;
        intervals[count] = interval_of(&part, args->traits->gathers ? rank : args->rank);
        is_sorted &= !count || intervals[count - 1].start <= intervals[count].start;
        count++;
    }
    if (!is_sorted)
        qsort(intervals, count, sizeof *intervals, compare_starts);
    return count;
}

/* `intervals` are sorted and disjoint. */
static const struct interval *find_overlap(const struct interval *intervals, size_t count,
                                           struct interval sent)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (intervals[middle].end <= sent.start)
            low = middle + 1;
        else
            high = middle;
    }
    return sent.start < sent.end && low < count && intervals[low].start < sent.end ? &intervals[low]
                                                                                   : NULL;
}

static bool is_sent_from_its_place(const struct am__coll_args *args, int rank)
{
    struct am__layout sent, received;
    am__outgoing_part(args, rank, &sent);
    am__incoming_part(args, rank, &received);
    return sent.bytes == received.bytes && (!sent.bytes || sent.base == received.base);
}

/* In an exchange every part must be in place, and otherwise this rank's own. */
static bool works_in_place(const struct am__coll_args *args)
{
    for (int rank = 0; args->ragged && rank < args->size; rank++)
        if (!is_sent_from_its_place(args, rank))
            return false;
    return is_sent_from_its_place(args, args->rank);
}

static am_status check_overlaps(struct am__coll_args *args)
{
    struct interval received[AM_MAX_RANKS];
    size_t count = list_received(args, received);
    for (size_t i = 1; i < count; i++)
        AM__CHECK_ARG(received[i - 1].end <= received[i].start,
                      "the parts from rank %d and rank %d overlap in out", received[i - 1].rank,
                      received[i].rank);
    args->in_place = works_in_place(args);
    for (int rank = 0; rank < (args->traits->scatters ? args->size : 1); rank++) {
        struct am__layout part;
        am__outgoing_part(args, rank, &part);
        const struct interval *hit = find_overlap(received, count, interval_of(&part, rank));
        int receiver = args->traits->scatters ? rank : args->rank;
        if (hit && !(args->in_place && hit->rank == receiver))
            return am__fail(AM_ERR_ARGUMENT,
                            "in overlaps the part from rank %d in out, but working in place needs "
                            "%s part to be sent from where it is received",
                            args->traits->gathers ? hit->rank : args->root,
                            args->ragged ? "every" : "this rank's own");
    }
    return AM_OK;
}

am_status am__place_given_parts(struct am__coll_args *args)
{
    const struct am__given_parts *parts = args->parts;
    if (parts->recv_counts)
        AM__TRY(expect_parts(args));
    if (parts->send_displacements) {
        AM__TRY(displace(args, args->ragged ? "send_displacements" : "displacements",
                         parts->send_displacements, args->send_ranges, &args->in));
        args->has_gaps = !are_packed(args->send_ranges, args->size);
    }
    if (parts->recv_displacements)
        AM__TRY(displace(args, args->ragged ? "recv_displacements" : "displacements",
                         parts->recv_displacements, args->receive_ranges, &args->out));
    return check_overlaps(args);
}
