/* Direct reduce-scatter. Each rank gets every peer's values for its own share, in chunks or by zero
 * copy, and reduces them in one pass. A rank reads S (N - 1) / N bytes, and the steps are the
 * chunks of one share. In place, a result overwrites only values that it was made from.
 *
 * By subtrees (coll/forest.h), a chunk has the same piece of each of its sender's partials, which
 * are reduced straight into the slot. */
#include "coll/algo/direct_reduce_scatter.h"

#include "coll/algo/algorithms.h"
#include "coll/partials.h"
#include "tensor/view_parallel.h"

static void start_share(const struct am__coll_args *args, int rank, bool evenly,
                        struct am__chunk_transfer *transfer)
{
    struct am__layout part;
    am__outgoing_part(args, rank, &part);
    am__view_of(&transfer->view, &part);
    am_range share =
        evenly ? am__even_share(args, rank, am__share_grain(args)) : (am_range){0, part.bytes};
    am__set_range(transfer, share.start, share.length);
}

static am_status start_by_subtrees(struct am__collective *call, struct am__reduce_scatter *state)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    state->wide = am__partial_width(&reduction);
    size_t each = state->wide * (size_t)call->forest.most;
    size_t count = am__max(state->chunk / each, 1);
    state->chunk = am__round_to_grain(count) * call->args.in.width;
    AM__CHECK_ALLOC(state->partials = am__scratch(call, count * each));
    return AM_OK;
}

/* The bytes in which a rank sends so many of the input. */
static size_t sent_for(const struct am__collective *call, const struct am__reduce_scatter *state,
                       int rank, size_t bytes)
{
    return state->wide ? bytes / call->args.in.width * state->wide * (size_t)call->forest.held[rank]
                       : bytes;
}

static bool sends_any(const struct am__collective *call, const struct am__reduce_scatter *state,
                      int rank)
{
    return !state->wide || call->forest.held[rank];
}

static size_t next_chunk(const struct am__reduce_scatter *state,
                         const struct am__chunk_transfer *transfer)
{
    /* Even chunks are whole lines, which an odd element would straddle. */
    return state->wide & (state->wide - 1) || state->wide > AM__LINE
               ? am__min(am__bytes_left(transfer), state->chunk)
               : am__even_chunk(transfer, state->chunk);
}

am_status am__reduce_scatter_start(struct am__collective *call, struct am__reduce_scatter *state,
                                   bool evenly, size_t zero_copy_chunk)
{
    const struct am__link *link = call->link;
    state->chunk =
        call->zero_copy ? zero_copy_chunk : am__chunk_to(link, am__next_rank(link, link->rank));
    state->wide = 0;
    if (AM__UNLIKELY(call->args.by_subtrees))
        AM__TRY(start_by_subtrees(call, state));
    start_share(&call->args, link->rank, evenly, &state->own);
    state->end = state->outgoing;
    AM__EACH_PEER (peer, link) {
        struct am__chunk_transfer *outgoing = &state->end->transfer;
        start_share(&call->args, peer, evenly, outgoing);
        am__count_sent(call->task, peer,
                       sent_for(call, state, link->rank, am__bytes_left(outgoing)));
        call->task->stats.bytes_received +=
            sent_for(call, state, peer, am__bytes_left(&state->own));
        if (!call->zero_copy && am__bytes_left(outgoing) && sends_any(call, state, link->rank))
            state->end++->rank = peer;
    }
    return am__reducer_start(call, call->zero_copy);
}

static bool send_partials(struct am__collective *call, const struct am__reduce_scatter *state,
                          struct am__share *share)
{
    size_t bytes = next_chunk(state, &share->transfer);
    size_t sent = sent_for(call, state, call->args.rank, bytes);
    char *slot = bytes ? am__reserve_bytes(call->link, AM__COLL_DATA, share->rank, sent) : NULL;
    struct am__layout part;
    am__outgoing_part(&call->args, share->rank, &part);
    if (!slot || !am__make_partials(call, &part, share->transfer.at, bytes / part.width, slot))
        return false;
    am__publish(call->link, AM__COLL_DATA, share->rank, sent);
    am__count_chunk(&share->transfer, bytes);
    return true;
}

bool am__send_shares(struct am__collective *call, struct am__reduce_scatter *state)
{
    bool moved = false;
    for (struct am__share *share = state->outgoing; share < state->end; share++)
        moved |= state->wide
                     ? send_partials(call, state, share)
                     : am__send_chunk(call->link, AM__COLL_DATA, share->rank, &share->transfer,
                                      am__even_chunk(&share->transfer, state->chunk));
    return moved;
}

size_t am__next_reducible(struct am__collective *call, const struct am__reduce_scatter *state)
{
    size_t bytes = next_chunk(state, &state->own);
    if (bytes && !call->zero_copy)
        AM__EACH_PEER (peer, call->link)
            if (sends_any(call, state, peer) &&
                !(call->reducer.inputs[peer] = am__peek(call->link, AM__COLL_DATA, peer)))
                return 0;
    return bytes;
}

static bool reduce_partials(struct am__collective *call, const struct am__reduce_scatter *state,
                            size_t bytes, char *slot)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    const struct am__parallel *parallel = &call->link->parallel;
    struct am__reducer *reducer = &call->reducer;
    size_t at = state->own.at, count = bytes / call->args.in.width;
    struct am__layout part;
    am__outgoing_part(&call->args, call->args.rank, &part);
    reducer->inputs[call->args.rank] = am__find_partials(call, &part, at, count, state->partials);
    if (!reducer->inputs[call->args.rank])
        return false;
    char *result = slot ? slot : am__view_piece(&reducer->out, at, bytes);
    am__parallel_reduce_root(parallel, &reduction,
                             am__forest_terms(&call->forest, reducer->inputs, count * state->wide),
                             result ? result : reducer->bounce, count);
    if (!result)
        am__parallel_write(parallel, &reducer->out, at, bytes, reducer->bounce);
    return !am__has_failed_locally(&call->args);
}

bool am__reduce_share(struct am__collective *call, const struct am__reduce_scatter *state,
                      size_t bytes, char *slot)
{
    if (AM__UNLIKELY(state->wide))
        return reduce_partials(call, state, bytes, slot);
    if (call->zero_copy && !am__begin_read(call->link, call->number))
        return false;
    am__reduce_range(call, state->own.at, bytes, slot);
    return (!call->zero_copy || am__end_read(call->link, call->number)) &&
           !am__has_failed_locally(&call->args);
}

void am__release_share(struct am__collective *call, struct am__reduce_scatter *state, size_t bytes)
{
    if (!call->zero_copy)
        AM__EACH_PEER (peer, call->link)
            if (sends_any(call, state, peer))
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
