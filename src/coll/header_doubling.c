/* A round of headers between hosts. The pattern does not depend on the call, so ranks that
 * disagree still meet. */
#include "coll/spanning.h"

void am__open_meeting(struct am__engine *all, size_t header_bytes)
{
    struct am__meeting *meeting = &all->spanning->meeting;
    am__batch_of_one(&meeting->held, 1, header_bytes);
    meeting->at = 0;
    meeting->sent = meeting->received = 0;
    atomic_store_explicit(&all->link->members[all->args.rank].entered, all->number,
                          memory_order_relaxed);
}

static bool send_chunk(struct am__link *link, struct am__meeting *meeting, int peer)
{
    size_t bytes = am__min(meeting->held.bytes - meeting->sent, am__chunk_to(link, peer));
    if (!bytes || !am__send(link, AM__COLL_DATA, peer, meeting->held.buffer + meeting->sent, bytes))
        return false;
    meeting->sent += bytes;
    return true;
}

static bool is_whole(const struct am__meeting *meeting)
{
    return meeting->received && meeting->received == meeting->incoming.bytes;
}

static bool run_out_of_memory(struct am__link *link)
{
    am__report_now(link, am__fail(AM_ERR_MEMORY, "rank %d is out of memory", link->rank));
    return false;
}

static bool receive_chunk(struct am__link *link, struct am__meeting *meeting, int peer)
{
    const void *slot = is_whole(meeting) ? NULL : am__peek(link, AM__COLL_DATA, peer);
    if (!slot)
        return false;
    size_t bytes = am__peeked_bytes(link, AM__COLL_DATA, peer);
    uint64_t total = meeting->received ? meeting->incoming.bytes : 0;
    if (!meeting->received && bytes >= sizeof total)
        memcpy(&total, slot, sizeof total);
    if (!total || total > (size_t)link->size * (AM__LINE + meeting->largest_header) ||
        bytes > total - meeting->received) {
        am__report_garbled(link, peer);
        return false;
    }
    if (!am__batch_reserve(&meeting->incoming, total))
        return run_out_of_memory(link);
    meeting->incoming.bytes = total;
    memcpy(meeting->incoming.buffer + meeting->received, slot, bytes);
    meeting->received += bytes;
    am__release(link, AM__COLL_DATA, peer);
    return true;
}

static bool carries_partials(const struct am__engine *all)
{
    return all->task->status == AM_OK && all->args.traits->reduces && !all->task->device_op;
}

static bool take_in(struct am__engine *all, const struct am__swap *swap)
{
    struct am__meeting *meeting = &all->spanning->meeting;
    int size = all->args.size;
    int room = swap->final ? size : size - am__batch_ranks(&meeting->held, size);
    if (!am__batch_ranks(&meeting->incoming, room)) {
        am__report_garbled(all->link, swap->from);
        return false;
    }
    if (swap->final) {
        struct am__batch whole = meeting->incoming;
        meeting->incoming = meeting->held;
        meeting->held = whole;
        return true;
    }
    return am__batch_merge(&meeting->held, &meeting->incoming, swap->from < all->args.rank,
                           carries_partials(all) ? &all->spanning->reduction : NULL) ||
           run_out_of_memory(all->link);
}

static void count_swap(struct am__engine *all, const struct am__swap *swap)
{
    am_stats *stats = &all->task->stats;
    stats->steps++;
    if (!carries_partials(all) || all->phase != AM__MEETING)
        return;
    size_t partial =
        am__slot_bytes(am__batch_first(&all->spanning->meeting.held)) - sizeof(uint64_t);
    if (swap->to != AM__NOBODY)
        am__count_sent(all->task, swap->to, partial);
    stats->bytes_received += swap->from == AM__NOBODY ? 0 : partial;
}

static void hand_out_headers(struct am__engine *all)
{
    const struct am__batch *bundle = &all->spanning->meeting.held;
    for (const struct am__record *record = NULL; (record = am__batch_next(bundle, record));)
        for (uint32_t i = 0; i < record->ranks; i++)
            all->peers[all->heard++].header = (const struct am__header *)(record + 1);
    if (all->heard < all->args.size) {
        all->heard = 0;
        am__report_garbled(all->link, am__next_rank(&all->args, all->args.rank));
    }
}

bool am__step_meeting(struct am__engine *all)
{
    struct am__meeting *meeting = &all->spanning->meeting;
    bool moved = false;
    for (; meeting->at < meeting->count; meeting->at++, moved = true) {
        const struct am__swap *swap = &meeting->swaps[meeting->at];
        bool sends = swap->to != AM__NOBODY, receives = swap->from != AM__NOBODY;
        moved |= sends && send_chunk(all->link, meeting, swap->to);
        moved |= receives && receive_chunk(all->link, meeting, swap->from);
        if ((sends && meeting->sent < meeting->held.bytes) ||
            (receives && !(is_whole(meeting) && take_in(all, swap))))
            return moved;
        count_swap(all, swap);
        meeting->sent = meeting->received = 0;
    }
    hand_out_headers(all);
    return true;
}
