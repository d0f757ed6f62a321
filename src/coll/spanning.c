#include "coll/spanning.h"

#include <stdlib.h>

#include "coll/flow.h"

enum { MOST_DIRECT_RANKS = 16 };

struct am__spanning *am__spanning_create(const struct am__link *link)
{
    const struct am__peer_info *peers = link->remote->peers;
    struct am__spanning *spanning = calloc(1, sizeof *spanning);
    if (!spanning)
        return NULL;
    struct am__meeting *meeting = &spanning->meeting;
    meeting->count = am__doubling(meeting->swaps, peers, link->size, link->rank);
    meeting->largest_header =
        link->tuning.slot_bytes[AM__HEADERS] + link->tuning.remote_inline_bytes;
    am__halving(&spanning->halving.pattern, link->size, link->rank);

    /* The two bundles change places, and either must hold this rank's own header. */
    size_t room = AM__LINE + meeting->largest_header;
    spanning->order = malloc((size_t)link->size * sizeof *spanning->order);
    if (!spanning->order || !am__batch_reserve(&meeting->held, room) ||
        !am__batch_reserve(&meeting->incoming, room)) {
        am__spanning_destroy(spanning);
        return NULL;
    }
    spanning->hosts = am__order_by_host(spanning->order, peers, link->size);
    while (spanning->order[spanning->place] != link->rank)
        spanning->place++;
    return spanning;
}

void am__spanning_destroy(struct am__spanning *spanning)
{
    if (!spanning)
        return;
    free(spanning->meeting.held.buffer);
    free(spanning->meeting.incoming.buffer);
    free(spanning->halving.scratch);
    free(spanning->order);
    free(spanning);
}

static am_status start_reducing(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    if (all->flags & AM__INLINED)
        return am__finish_doubling(all);
    /* With no host to reduce within, sending each share to its owner takes half the bytes. */
    bool direct = args->traits->scatters && all->spanning->hosts == args->size &&
                  args->size <= MOST_DIRECT_RANKS && args->op != AM_SCALED_SUM;
    return direct ? am__start_reducing(all) : am__start_halving(all);
}

am_status am__start_spanning(struct am__engine *all)
{
    am_kind kind = all->task->call.kind;
    all->pulls = all->flags & AM__INLINED;
    if (all->args.traits->reduces)
        AM__TRY(start_reducing(all));
    else if (!all->pulls && kind == AM_BROADCAST)
        am__start_relay(all);
    else if (!all->pulls && kind == AM_ALL_GATHER)
        am__start_ring(all);
    else
        AM__TRY(am__start_moving(all));
    if (all->pulls)
        all->task->stats.algorithm = "doubling";
    return AM_OK;
}
