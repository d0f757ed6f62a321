/* Direct reduce-scatter. Each rank gets every peer's values for its own share, in chunks or by zero
 * copy, and reduces them in one pass. A rank reads S (N - 1) / N bytes, and the steps are the
 * chunks of one share. In place, a result overwrites only values that it was made from. */
#include "coll/algo/direct_reduce_scatter.h"

#include "coll/algo/algorithms.h"

static void start_share(const struct am__coll_args *args, int rank, bool evenly,
                        struct am__chunk_transfer *transfer)
{
    struct am__layout part;
    am__outgoing_part(args, rank, &part);
    am__view_of(&transfer->view, &part);
    /* In whole cache lines, so that no two ranks write to one. */
    am_range share = evenly ? am__even_share(args, rank, AM__LINE) : (am_range){0, part.bytes};
    am__set_range(transfer, share.start, share.length);
}

am_status am__reduce_scatter_start(struct am__collective *call, struct am__reduce_scatter *state,
                                   bool evenly, size_t zero_copy_chunk)
{
    const struct am__link *link = call->link;
    state->chunk =
        call->zero_copy ? zero_copy_chunk : am__chunk_to(link, am__next_rank(link, link->rank));
    start_share(&call->args, link->rank, evenly, &state->own);
    state->end = state->outgoing;
    AM__EACH_PEER (peer, link) {
        struct am__chunk_transfer *outgoing = &state->end->transfer;
        start_share(&call->args, peer, evenly, outgoing);
        am__count_sent(call->task, peer, am__bytes_left(outgoing));
        call->task->stats.bytes_received += am__bytes_left(&state->own);
        if (!call->zero_copy && am__bytes_left(outgoing))
            state->end++->rank = peer;
    }
    return am__reducer_start(call, call->zero_copy);
}

bool am__send_shares(struct am__collective *call, struct am__reduce_scatter *state)
{
    bool moved = false;
    for (struct am__share *share = state->outgoing; share < state->end; share++)
        moved |= am__send_chunk(call->link, AM__COLL_DATA, share->rank, &share->transfer,
                                am__even_chunk(&share->transfer, state->chunk));
    return moved;
}

size_t am__next_reducible(struct am__collective *call, const struct am__reduce_scatter *state)
{
    size_t bytes = am__even_chunk(&state->own, state->chunk);
    if (bytes && !call->zero_copy)
        AM__EACH_PEER (peer, call->link)
            if (!(call->reducer.inputs[peer] = am__peek(call->link, AM__COLL_DATA, peer)))
                return 0;
    return bytes;
}

bool am__reduce_share(struct am__collective *call, const struct am__reduce_scatter *state,
                      size_t bytes, char *slot)
{
    if (call->zero_copy && !am__begin_read(call->link, call->number))
        return false;
    am__reduce_range(call, state->own.at, bytes, slot);
    return (!call->zero_copy || am__end_read(call->link, call->number)) &&
           !am__device_failed(&call->args);
}

void am__release_share(struct am__collective *call, struct am__reduce_scatter *state, size_t bytes)
{
    if (!call->zero_copy)
        AM__EACH_PEER (peer, call->link)
            am__release(call->link, AM__COLL_DATA, peer);
    am__count_chunk(&state->own, bytes);
}

bool am__shares_complete(struct am__collective *call, const struct am__reduce_scatter *state)
{
    for (const struct am__share *share = state->outgoing; share < state->end; share++)
        if (!am__is_complete(call, &share->transfer))
            return false;
    return am__is_complete(call, &state->own);
}

static am_status start(struct am__collective *call, void *memory)
{
    struct am__reduce_scatter *state = memory;
    state->outgoing = (struct am__share *)(state + 1);
    return am__reduce_scatter_start(call, state, false, call->link->tuning.zero_copy_chunk);
}

static bool step(struct am__collective *call, void *state)
{
    bool moved = am__send_shares(call, state);
    size_t bytes = am__next_reducible(call, state);
    if (bytes && am__reduce_share(call, state, bytes, NULL)) {
        am__release_share(call, state, bytes);
        moved = true;
    }
    call->done = am__shares_complete(call, state);
    return moved;
}

const struct am__algorithm am__direct_reduce_scatter = {
    start, step, sizeof(struct am__reduce_scatter), .bytes_per_rank = sizeof(struct am__share),
    .zero_copy = true};
