/* Direct (also called linear), for the collectives that only move data. Each part goes straight
 * from its owner to each rank that needs it, so every byte crosses once, and the steps are the
 * chunks of the longest part.
 *
 * With zero copy, receivers read the buffers of owners on their host. Otherwise owners send chunks:
 * on one host through the multicast channel if all ranks get the same bytes, and else to each peer.
 */
#include "coll/algo/direct.h"

#include "coll/algo/algorithms.h"

enum { LEAST_STAGES = 8 };

am_status am__direct_start(struct am__collective *call, struct am__direct *direct)
{
    const struct am__link *link = call->link;
    const am_call *given = &call->task->call;
    direct->multicasts =
        !link->remote && !call->args.traits->scatters && !call->args.traits->to_root;
    direct->chunk = call->zero_copy      ? link->tuning.zero_copy_chunk
                    : direct->multicasts ? link->tuning.chunk
                                         : am__max(link->tuning.pair_chunk,
                                                   link->remote ? link->tuning.remote_chunk : 0);
    if (given->kind == AM_EXCHANGE && given->budget)
        direct->chunk = am__min(direct->chunk, given->budget);
    const struct am__coll_args *args = &call->args;
    /* The other ranks of a broadcast are idle until its first chunk is there. */
    if (given->kind == AM_BROADCAST && direct->multicasts && !call->zero_copy)
        direct->chunk = am__min(
            direct->chunk,
            am__round_up(am__max(args->in.bytes / LEAST_STAGES, direct->chunk / 4), AM__LINE));
    bool only_root = (args->traits->from_root || args->traits->to_root) && args->root != link->rank;
    direct->first = only_root ? args->root : am__next_rank(link, link->rank);
    direct->end = only_root ? am__next_rank(link, args->root) : link->rank;
    am__start_own_copy(call, &direct->own);
    for (int rank = direct->first; rank != direct->end; rank = am__next_rank(link, rank)) {
        struct am__direct_peer *peer = &direct->peers[rank];
        am__start_outgoing(call, rank, &peer->to);
        AM__TRY(am__start_incoming(call, rank, &peer->from,
                                   am__reads_in_place(call, rank) ? &peer->source : NULL));
        /* In a multicast, the transfer to the next rank stands for all. */
        if (direct->multicasts && rank != am__next_rank(link, link->rank))
            am__set_range(&peer->to, 0, 0);
    }
    return AM_OK;
}

bool am__direct_step(struct am__collective *call, void *state)
{
    struct am__direct *direct = state;
    struct am__link *link = call->link;
    const struct am__coll_args *args = &call->args;
    enum am__channel channel = direct->multicasts ? AM__MULTICAST : AM__COLL_DATA;
    bool moved = false;
    size_t most = am__min(direct->chunk, direct->multicasts ? SIZE_MAX : link->tuning.pair_chunk);
    for (int rank = direct->first; rank != direct->end; rank = am__next_rank(link, rank)) {
        struct am__chunk_transfer *to = &direct->peers[rank].to;
        moved |= am__send_chunk(link, channel, direct->multicasts ? AM__EVERYONE : rank, to,
                                link->remote ? direct->chunk : am__even_chunk(to, most));
    }
    moved |= am__copy_chunk(call->link, &direct->own.transfer, &direct->own.source, direct->chunk);
    call->done = am__is_complete(call, &direct->own.transfer);

    /* In place, an all-to-all may overwrite only what it has sent. */
    bool overwrites = args->in_place && args->traits->scatters && args->traits->gathers;
    for (int rank = direct->first; rank != direct->end; rank = am__next_rank(link, rank)) {
        struct am__direct_peer *peer = &direct->peers[rank];
        bool received =
            am__reads_in_place(call, rank)
                ? am__read_chunk(link, call->number, &peer->from, &peer->source, direct->chunk)
                : am__receive_chunk(link, channel, rank, &peer->from,
                                    overwrites ? peer->to.at - peer->from.at : SIZE_MAX);
        call->chunks_received += received;
        moved |= received;
        call->done &= am__is_complete(call, &peer->to) && am__is_complete(call, &peer->from);
    }
    return moved;
}

static am_status start(struct am__collective *call, void *state)
{
    struct am__direct *direct = state;
    direct->peers = (struct am__direct_peer *)(direct + 1);
    return am__direct_start(call, direct);
}

const struct am__algorithm am__direct = {start, am__direct_step, sizeof(struct am__direct),
                                         .bytes_per_rank = sizeof(struct am__direct_peer),
                                         .zero_copy = true};
