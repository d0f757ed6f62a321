#include "fault/deadline.h"

enum { LONGEST_CHAIN = 8 };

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
    for (int hops = 0; hops < LONGEST_CHAIN && rank != link->rank; hops++) {
        int next = atomic_load(&link->members[rank].waits_for);
        if (next < 0 || !am__seen_waiting(link, rank, since))
            return;
        am__append(text, ", which waits for rank %d", next);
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
            am__set_peer_state(link, rank, AM__STALLED);
}
