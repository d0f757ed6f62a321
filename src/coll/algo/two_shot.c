/* Two-shot all-reduce and reduce, on one host: a direct reduce-scatter over equal shares, and then
 * an all-gather of the results. The two overlap chunk by chunk. A rank reads 2 S (N - 1) / N bytes,
 * and the steps are the chunks of one share.
 *
 * Results go through the multicast channel, but for those of a reduce's root. If the outputs are
 * exported too, an empty slot on that channel says that the next chunk of the rank's output can be
 * read in place. */
#include "coll/algo/algorithms.h"
#include "coll/algo/direct_reduce_scatter.h"
#include "tensor/view_parallel.h"

struct two_shot {
    struct am__reduce_scatter shares;
    bool reads_outputs;
    struct am__share *end;
    struct am__share results[]; /* with room for every rank; then the shares that go out */
};

static bool keeps_results(const struct am__coll_args *args, int rank)
{
    return args->traits->to_root && rank == args->root;
}

static am_status start(struct am__collective *call, void *memory)
{
    struct two_shot *state = memory;
    const struct am__coll_args *args = &call->args;
    const struct am__tuning *tuning = &call->link->tuning;
    state->reads_outputs = call->flags & AM__OUT_EXPORTED;
    state->shares.outgoing = state->results + args->size;
    state->end = state->results;
    AM__TRY(
        am__reduce_scatter_start(call, &state->shares, true,
                                 state->reads_outputs ? tuning->zero_copy_chunk : tuning->chunk));
    AM__EACH_PEER (peer, call->link) {
        am_range share = am__even_share(args, peer, am__share_grain(args));
        if (share.length && !keeps_results(args, peer)) {
            state->end->transfer.view = call->reducer.out;
            am__set_range(&state->end->transfer, share.start, share.length);
            state->end++->rank = peer;
        }
        if (!args->traits->to_root || peer == args->root)
            am__count_sent(call->task, peer, am__bytes_left(&state->shares.own));
        call->task->stats.bytes_received += args->has_out ? share.length : 0;
        if (state->reads_outputs)
            AM__TRY(am__attach_buffer(call->link, peer,
                                      am__header_from(&call->exchange, peer)->own.out,
                                      &call->attached[2 * (size_t)peer + 1]));
    }
    return AM_OK;
}

static bool reduce_and_publish(struct am__collective *call, struct two_shot *state)
{
    size_t bytes = am__next_reducible(call, &state->shares);
    if (keeps_results(&call->args, call->args.rank)) {
        if (!bytes || !am__reduce_share(call, &state->shares, bytes, NULL))
            return false;
        am__release_share(call, &state->shares, bytes);
        return true;
    }
    char *slot = bytes ? am__reserve_bytes(call->link, AM__MULTICAST, AM__EVERYONE,
                                           state->reads_outputs ? 0 : bytes)
                       : NULL;
    if (!slot || !am__reduce_share(call, &state->shares, bytes, state->reads_outputs ? NULL : slot))
        return false;
    if (!state->reads_outputs && call->args.has_out)
        am__parallel_write(&call->link->parallel, &call->reducer.out, state->shares.own.at, bytes,
                           slot);
    am__publish(call->link, AM__MULTICAST, AM__EVERYONE, state->reads_outputs ? 0 : bytes);
    am__release_share(call, &state->shares, bytes);
    return true;
}

static bool receive_results(struct am__collective *call, struct two_shot *state,
                            struct am__share *share)
{
    struct am__link *link = call->link;
    struct am__chunk_transfer *results = &share->transfer;
    int peer = share->rank;
    if (!state->reads_outputs && call->args.has_out)
        return am__receive_chunk(link, AM__MULTICAST, peer, results, SIZE_MAX);
    size_t bytes;
    if (!am__peek_chunk(link, AM__MULTICAST, peer, results, &bytes))
        return false;
    if (!state->reads_outputs) { /* only the root of a reduce keeps them */
        am__release_chunk(link, AM__MULTICAST, peer, results, bytes);
        return true;
    }
    struct am__view output;
    am__view_flat(&output, call->attached[2 * (size_t)peer + 1].base, call->args.out.bytes);
    /* As its owner has cut it. What lies beyond has not been reduced yet. */
    bytes = am__even_chunk(results, state->shares.chunk);
    if (!am__read_chunk(link, call->number, results, &output, bytes))
        return false;
    am__release(link, AM__MULTICAST, peer);
    return true;
}

static bool step(struct am__collective *call, void *memory)
{
    struct two_shot *state = memory;
    bool moved = am__send_shares(call, &state->shares), received_all = true;
    moved |= reduce_and_publish(call, state);
    for (struct am__share *share = state->results; share < state->end; share++) {
        moved |= receive_results(call, state, share);
        received_all &= am__is_complete(call, &share->transfer);
    }
    call->done = received_all && am__shares_complete(call, &state->shares);
    return moved;
}

const struct am__algorithm am__two_shot = {start, step, sizeof(struct two_shot),
                                           .bytes_per_rank = 2 * sizeof(struct am__share),
                                           .zero_copy = true};
