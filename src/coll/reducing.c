/* The collectives that reduce. Whoever reduces an element sees every rank's raw value for it, so
 * all algorithms follow the one fixed tree.
 *
 *   one-shot   each rank reduces all that it needs, from headers
 *   direct     reduce-scatter: each rank reduces its share, from slots or lent buffers
 *   two-shot   the same over equal shares, whose results are then spread to the others
 *
 * The phases overlap chunk by chunk. In place, a result overwrites an input only once its reducer
 * has read that input, because the result depends on it. */
#include "coll/flow.h"
#include "reduce/reduce.h"

enum { SHORTEST_RUN = 256 };

/* The bytes of the input that a rank reduces, as a view and a range of it. */
static am_range share_of(const struct am__engine *all, int rank, struct am__view *view)
{
    const struct am__coll_args *args = &all->args;
    struct am__layout part;
    am__outgoing_part(args, rank, &part);
    am__view_of(view, &part);
    if (all->spreads) /* in whole cache lines, so that no two ranks write to one */
        return am__even_share(args, rank, AM__LINE);
    return (am_range){0, args->traits->to_root && rank != args->root ? 0 : part.bytes};
}

static bool lends_results(const struct am__engine *all)
{
    return all->spreads && all->flags & AM__OUT_EXPORTED;
}

static am_status open_peer(struct am__engine *all, int rank, size_t own_bytes)
{
    const struct am__coll_args *args = &all->args;
    struct am__peer *peer = &all->peers[rank];
    am_stats *stats = &all->task->stats;
    am_range share = share_of(all, rank, &peer->to.view);
    size_t end = share.start + share.length;
    am__flow_open(all, &peer->to, all->pulls ? end : share.start, end);
    am__flow_open(all, &peer->from, all->spreads ? share.start : end, end);
    am__count_sent(all->task, rank, share.length);
    stats->bytes_received += own_bytes;
    if (all->spreads) {
        peer->from.view = all->peers[args->rank].from.view;
        am__count_sent(all->task, rank,
                       !args->traits->to_root || rank == args->root ? own_bytes : 0);
        stats->bytes_received += args->has_out ? share.length : 0;
    }
    if (lends_results(all))
        AM__TRY(am__attach_buffer(all->link, rank, peer->header->terms.out, &peer->out));
    if (!all->pulls || !own_bytes)
        return AM_OK;
    return am__find_source(all, rank, args->traits->scatters ? &args->out : &args->in);
}

static const char *choose(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    all->spreads = false;
    if (all->flags & AM__INLINED)
        return "one-shot";
    if (args->traits->scatters)
        return "direct";
    all->spreads = true;
    return "two-shot";
}

/* Where a view's bytes at `offset` lie, shortening *bytes to their run; NULL if runs are too short
 * to take one by one, and then *bytes fits a bounce buffer. */
static char *run_at(const struct am__view *view, size_t offset, size_t *bytes)
{
    if (view->ndim == 0)
        return view->base + offset;
    size_t adjacent = am__bounce_bytes(view);
    char *run =
        view->run < SHORTEST_RUN || view->stage ? NULL : am__view_locate(view, offset, &adjacent);
    *bytes = am__min(*bytes, adjacent);
    return run;
}

/* All peers' sources have one geometry, as their inputs are dense and of one shape. */
static void aim_at_sources(struct am__engine *all, size_t offset, size_t *bytes)
{
    const struct am__coll_args *args = &all->args;
    const struct am__view *any = &all->peers[am__next_rank(args, args->rank)].source;
    ptrdiff_t distance = (ptrdiff_t)offset;
    if (any->ndim && args->size > 1) {
        size_t adjacent;
        distance = am__view_locate(any, offset, &adjacent) - any->base;
        *bytes = am__min(*bytes, adjacent);
    }
    AM__EACH_PEER (peer, args)
        all->inputs[peer] = all->peers[peer].source.base + distance;
}

/* Reduces a range into `slot`, or without one into the output. If inputs come in slots,
 * all->inputs points at them. */
static void combine(struct am__engine *all, size_t offset, size_t end, char *slot)
{
    const struct am__coll_args *args = &all->args;
    const struct am__peer *self = &all->peers[args->rank];
    const struct am__reduction reduction = {args->agreed.dtype, args->op, args->size, all->factors};
    char *bounce = all->bounce;
    for (size_t bytes; offset < end; offset += bytes) {
        bytes = end - offset;
        if (all->pulls)
            aim_at_sources(all, offset, &bytes);
        const char *own = run_at(&self->source, offset, &bytes);
        char *result = slot ? slot : run_at(&self->from.view, offset, &bytes);
        if (!own)
            am__view_read(&self->source, offset, bytes, bounce);
        all->inputs[args->rank] = own ? own : bounce;
        am__reduce(&reduction, all->inputs, result ? result : bounce, bytes / args->in.width);
        if (!result)
            am__view_write(&self->from.view, offset, bytes, bounce);
        slot = slot ? slot + bytes : NULL;
        AM__EACH_PEER (peer, args)
            all->inputs[peer] = (const char *)all->inputs[peer] + bytes;
    }
}

static bool all_chunks_arrived(struct am__engine *all)
{
    AM__EACH_PEER (peer, &all->args) {
        all->inputs[peer] = am__peek(all->link, AM__COLL_DATA, peer);
        if (!all->inputs[peer])
            return false;
    }
    return true;
}

static bool reduce_chunk(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__flow *own = &all->peers[args->rank].from;
    size_t bytes = am__flow_next(own, all->chunk);
    if (!bytes || (!all->pulls && !all_chunks_arrived(all)))
        return false;
    char *slot = all->spreads ? am__reserve(all->link, AM__MULTICAST, AM__EVERYONE) : NULL;
    if ((all->spreads && !slot) || (all->pulls && !am__begin_pull(all)))
        return false;

    bool in_slot = slot && !lends_results(all);
    combine(all, own->at, own->at + bytes, in_slot ? slot : NULL);
    if ((all->pulls && !am__end_pull(all)) || am__device_failed(args))
        return false;
    if (in_slot && args->has_out)
        am__view_write(&own->view, own->at, bytes, slot);
    if (slot) /* an empty slot says that the next chunk of the lent output is ready */
        am__publish(all->link, AM__MULTICAST, AM__EVERYONE, in_slot ? bytes : 0);
    if (!all->pulls)
        AM__EACH_PEER (peer, args)
            am__release(all->link, AM__COLL_DATA, peer);
    am__flow_advance(all, own, bytes);
    return true;
}

static bool pull_result(struct am__engine *all, int rank)
{
    struct am__peer *peer = &all->peers[rank];
    struct am__flow *flow = &peer->from;
    size_t bytes = am__flow_next(flow, all->chunk);
    if (!bytes || !am__peek(all->link, AM__MULTICAST, rank) || !am__begin_pull(all))
        return false;
    am__view_write(&flow->view, flow->at, bytes, peer->out.base + flow->at);
    if (!am__end_pull(all))
        return false;
    am__release(all->link, AM__MULTICAST, rank);
    am__flow_advance(all, flow, bytes);
    return true;
}

static bool step(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    bool moved = false;
    if (!all->pulls)
        AM__EACH_PEER (peer, args)
            moved |= am__push(all, &all->peers[peer].to, AM__COLL_DATA, peer, SIZE_MAX);
    moved |= reduce_chunk(all);
    if (all->spreads)
        AM__EACH_PEER (peer, args)
            moved |= lends_results(all) ? pull_result(all, peer)
                                        : am__receive(all, AM__MULTICAST, peer, SIZE_MAX);
    return moved;
}

am_status am__start_reducing(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    const struct am__tuning *tuning = &all->link->tuning;
    struct am__peer *self = &all->peers[args->rank];
    all->task->stats.algorithm = choose(all);
    all->step = step;
    all->chunk = !all->pulls ? am__chunk_to(all->link, am__next_rank(args, args->rank))
                 : all->spreads && !lends_results(all) ? tuning->chunk
                                                       : tuning->zero_copy_chunk;
    for (int rank = 0; args->op == AM_SCALED_SUM && rank < args->size; rank++)
        all->factors[rank] = all->peers[rank].header->terms.factor;

    am_range own = share_of(all, args->rank, &self->source);
    if (args->has_out)
        am__view_output(all, &self->from, &args->out);
    am__flow_open(all, &self->from, own.start, own.start + own.length);
    AM__EACH_PEER (peer, args)
        AM__TRY(open_peer(all, peer, own.length));
    return AM_OK;
}
