/* The collectives that only move data. Each rank's part goes straight to each rank that needs it,
 * so every byte crosses once. If all inputs can be read where they lie, in a header or in a lent
 * buffer, receivers pull. Otherwise senders push chunks: through one slot for all if all get the
 * same bytes, else through a slot for each. A rank's own part is copied between chunks. */
#include "coll/flow.h"

static bool all_get_the_same(const struct am__coll_args *args)
{
    return !args->traits->scatters && !args->traits->to_root;
}

static void open_outgoing(struct am__engine *all, int peer)
{
    const struct am__coll_args *args = &all->args;
    struct am__flow *flow = &all->peers[peer].to;
    flow->at = flow->end = 0;
    if (!args->has_in || (args->traits->to_root && peer != args->root))
        return;
    struct am__layout part;
    am__outgoing_part(args, peer, &part);
    am__count_sent(all->task, peer, part.bytes);
    /* One flow, the next rank's, stands for all when they share slots. */
    if (all->pulls || (all_get_the_same(args) && peer != am__next_rank(args, args->rank)))
        return;
    am__view_of(&flow->view, &part);
    am__flow_open(all, flow, 0, part.bytes);
}

static am_status open_incoming(struct am__engine *all, int peer)
{
    const struct am__coll_args *args = &all->args;
    struct am__flow *flow = &all->peers[peer].from;
    flow->at = flow->end = 0;
    if (!args->has_out || (args->traits->from_root && peer != args->root))
        return AM_OK;
    struct am__layout part;
    am__incoming_part(args, peer, &part);
    all->task->stats.bytes_received += part.bytes;
    am__view_output(all, flow, &part);
    am__flow_open(all, flow, 0, part.bytes);
    return all->pulls && part.bytes ? am__find_source(all, peer, &part) : AM_OK;
}

void am__open_own(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__peer *self = &all->peers[args->rank];
    self->from.at = self->from.end = 0;
    if (!args->has_in || !args->has_out || args->in_place)
        return;
    struct am__layout part;
    am__outgoing_part(args, args->rank, &part);
    am__view_of(&self->source, &part);
    am__incoming_part(args, args->rank, &part);
    am__view_output(all, &self->from, &part);
    am__flow_open(all, &self->from, 0, part.bytes);
}

bool am__copy_own(struct am__engine *all)
{
    struct am__peer *self = &all->peers[all->args.rank];
    size_t bytes = am__flow_next(&self->from, all->chunk);
    if (!bytes)
        return false;
    am__view_copy(&self->from.view, &self->source, self->from.at, bytes);
    am__flow_advance(all, &self->from, bytes);
    return true;
}

static bool step_pulling(struct am__engine *all)
{
    bool moved = am__copy_own(all);
    AM__EACH_PEER (peer, &all->args)
        moved |= am__pull(all, peer);
    return moved;
}

static bool step_pushing(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    enum am__channel channel = all_get_the_same(args) ? AM__MULTICAST : AM__COLL_DATA;
    bool moved = false;
    AM__EACH_PEER (peer, args)
        moved |= am__push(all, &all->peers[peer].to, channel,
                          channel == AM__MULTICAST ? AM__EVERYONE : peer, SIZE_MAX);
    moved |= am__copy_own(all);

    /* In place, an all-to-all may overwrite only what it has sent. */
    bool swaps = args->in_place && args->traits->scatters && args->traits->gathers;
    AM__EACH_PEER (peer, args)
        moved |= am__receive(all, channel, peer, swaps ? all->peers[peer].to.at : SIZE_MAX);
    return moved;
}

am_status am__start_moving(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    const struct am__tuning *tuning = &all->link->tuning;
    const am_call *call = &all->task->call;
    all->task->stats.algorithm = all->flags & AM__INLINED ? "one-shot" : "direct";
    all->chunk = all->pulls ? tuning->zero_copy_chunk
                 : all_get_the_same(args)
                     ? tuning->chunk
                     : am__max(tuning->pair_chunk, all->link->remote ? tuning->remote_chunk : 0);
    if (call->kind == AM_EXCHANGE && call->budget)
        all->chunk = am__min(all->chunk, call->budget);
    all->step = all->pulls ? step_pulling : step_pushing;
    am__open_own(all);
    AM__EACH_PEER (peer, args) {
        open_outgoing(all, peer);
        AM__TRY(open_incoming(all, peer));
    }
    return AM_OK;
}

void am__tally_exchange(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__task_trace *trace = &all->task->trace;
    size_t unit = am__args_unit(args, 0);
    for (int rank = 0; rank < args->size; rank++) {
        struct am__layout part;
        am__outgoing_part(args, rank, &part);
        trace->sent[rank] = (struct am__sent){part.shape[0] * unit, part.bytes};
        if (rank == args->rank)
            continue;
        am__incoming_part(args, rank, &part);
        trace->rows_received += part.shape[0] * unit;
        trace->chunks_received += all->peers[rank].from.chunks;
    }
}
