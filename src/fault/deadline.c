#include "fault/deadline.h"

#include "fault/gossip.h"
#include "os/clock.h"

enum { LONGEST_CHAIN = 8 };

/* Ranks often pass a deadline together. They start their queries at different times, so that the
 * first one's spares the others theirs. */
#define QUERY_STAGGER (50 * AM__MILLISECOND)
#define ANSWER_TIME (250 * AM__MILLISECOND)

void am__show_waiting(struct am__link *link, int64_t now, int peer)
{
    struct am__member *self = &link->members[link->rank];
    atomic_store_explicit(&self->seen_waiting, now, memory_order_relaxed);
    atomic_store_explicit(&self->waits_for, peer, memory_order_relaxed);
}

bool am__seen_waiting(const struct am__link *link, int rank, int64_t since)
{
    return atomic_load(&link->members[rank].seen_waiting) >= since;
}

/* In a pipeline the awaited rank is often only waiting itself. */
static void append_chain(struct am__text *text, const struct am__link *link, int rank,
                         int64_t since)
{
    bool named[AM_MAX_RANKS] = {0}; /* a cycle is told once */
    named[rank] = true;
    for (int hops = 0; hops < LONGEST_CHAIN && rank != link->rank; hops++) {
        int next = atomic_load(&link->members[rank].waits_for);
        if (next < 0 || next >= link->size || !am__seen_waiting(link, rank, since))
            return;
        am__append(text, ", which waits for rank %d", next);
        if (named[next])
            return;
        named[next] = true;
        rank = next;
    }
}

void am__blame(const struct am__link *link, const bool *suspects, int64_t waited, int64_t since)
{
    struct am__text text = {0};
    int count = am__append_ranks(&text, suspects, link->size);
    for (int rank = 0; rank < link->size; rank++)
        if (suspects[rank] && count == 1)
            append_chain(&text, link, rank, since);
    am__set_error("waited %g s for %s", (double)waited / 1e9,
                  count ? text.chars : "the other ranks");
}

void am__mark_stalled(struct am__link *link, const bool *suspects, int64_t since)
{
    for (int rank = 0; rank < link->size; rank++)
        if (suspects[rank] && !am__seen_waiting(link, rank, since))
            atomic_fetch_or(&link->members[rank].state, AM__STALLED);
}

/* A query is a count and its origin, so that the lowest rank wins a tie. */
static int origin_of(uint64_t query)
{
    return AM_MAX_RANKS - 1 - (int)(query % AM_MAX_RANKS);
}

int64_t am__query_status(struct am__link *link, int64_t now, int64_t overdue_since)
{
    struct am__gossip *gossip = am__lock_gossip(link);
    uint64_t *query = &gossip->known.query;
    /* A query that another has displaced before its answers could come must be made again. */
    bool has_asked = gossip->own_query_time >= overdue_since &&
                     (gossip->query_time == gossip->own_query_time ||
                      gossip->query_time - gossip->own_query_time >= ANSWER_TIME);
    /* Queries take turns, and a rank that has waited through one goes before those that have not.
     */
    int64_t turn = *query ? gossip->query_time + ANSWER_TIME + QUERY_STAGGER : 0;
    turn += overdue_since > gossip->query_time ? QUERY_STAGGER : 0;
    int64_t start =
        (overdue_since > turn ? overdue_since : turn) + QUERY_STAGGER * link->rank / link->size;
    if (!has_asked && now >= start) {
        *query = (*query / AM_MAX_RANKS + 2) * AM_MAX_RANKS - 1 - (uint64_t)link->rank;
        gossip->query_time = gossip->own_query_time = now;
        am__publish_news(link);
        has_asked = true;
    }
    int64_t next = has_asked ? gossip->own_query_time + ANSWER_TIME : start;
    am__unlock_gossip(link);
    return next;
}

void am__send_status(struct am__link *link)
{
    const struct am__member *self = &link->members[link->rank];
    struct am__control_message message = {
        AM__STATUS, .rank = link->rank,
        .status = {link->remote->gossip->known.query, atomic_load(&self->entered),
                   atomic_load(&self->finished), am__now() - atomic_load(&self->seen_waiting),
                   atomic_load(&self->waits_for)}};
    am__receive_status(link, &message);
}

void am__receive_status(struct am__link *link, struct am__control_message *message)
{
    const struct am__gossip *gossip = link->remote->gossip;
    struct am__member *member = &link->members[message->rank];
    if (message->status.query != gossip->known.query)
        return;
    if (origin_of(gossip->known.query) != link->rank) {
        am__send_to(link, gossip->query_parent, message);
    } else if (am__is_remote(link, message->rank)) {
        atomic_store(&member->entered, message->status.entered);
        atomic_store(&member->finished, message->status.finished);
        atomic_store(&member->seen_waiting,
                     am__now() - am__clamp(message->status.silence, 0, AM__NEVER));
        atomic_store(&member->waits_for,
                     (int)am__clamp(message->status.waits_for, -1, link->size - 1));
    }
}
