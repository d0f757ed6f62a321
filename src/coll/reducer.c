#include "coll/collective.h"
#include "reduce/reduce.h"
#include "tensor/view_parallel.h"

enum { SHORTEST_RUN = 256 };

am_status am__reducer_start(struct am__collective *call, bool in_place)
{
    const struct am__coll_args *args = &call->args;
    struct am__reducer *reducer = &call->reducer;
    struct am__layout part;
    for (int rank = 0; args->op == AM_SCALED_SUM && !args->by_subtrees && rank < args->size; rank++)
        reducer->factors[rank] = am__header_from(&call->exchange, rank)->own.factor;
    am__outgoing_part(args, args->rank, &part);
    am__view_of(&reducer->own, &part);
    if (args->has_out) {
        am__view_of(&reducer->out, &args->out);
        reducer->out.uncached = am__writes_non_temporal(call);
    }
    reducer->in_place = in_place && part.bytes;
    if (reducer->in_place) {
        AM__EACH_PEER (peer, call->link) {
            AM__TRY(am__locate_input(call, peer, &part, &reducer->peers));
            reducer->bases[peer] = reducer->peers.base;
        }
    }
    return AM_OK;
}

/* Where a view's bytes at `offset` lie, shortening *bytes to their run; NULL if runs are too short
 * to take one by one, and then *bytes fits the bounce buffer. */
AM__ALWAYS_INLINE char *run_at(const struct am__view *view, size_t offset, size_t *bytes)
{
    if (view->ndim == 0)
        return view->base + offset;
    size_t adjacent = am__bounce_bytes(view);
    char *run =
        view->run < SHORTEST_RUN || view->staging ? NULL : am__view_locate(view, offset, &adjacent);
    *bytes = am__min(*bytes, adjacent);
    return run;
}

/* What one thread changes as it reduces. */
struct workspace {
    const void **inputs;
    char *bounce;
};

AM__ALWAYS_INLINE void point_at_peers(const struct am__collective *call, const void **inputs,
                                      size_t offset, size_t *bytes)
{
    const struct am__reducer *reducer = &call->reducer;
    ptrdiff_t distance = (ptrdiff_t)offset;
    if (reducer->peers.ndim) {
        size_t adjacent;
        distance = am__view_locate(&reducer->peers, offset, &adjacent) - reducer->peers.base;
        *bytes = am__min(*bytes, adjacent);
    }
    AM__EACH_PEER (peer, call->link)
        inputs[peer] = reducer->bases[peer] + distance;
}

AM__ALWAYS_INLINE void reduce_runs(const struct am__collective *call, struct workspace workspace,
                                   size_t offset, size_t bytes, char *slot)
{
    const struct am__coll_args *args = &call->args;
    const struct am__reducer *reducer = &call->reducer;
    const struct am__reduction reduction = {args->agreed.dtype, args->op, args->size,
                                            .factors = reducer->factors};
    const void **inputs = workspace.inputs;
    char *bounce = workspace.bounce;
    for (size_t end = offset + bytes, run; offset < end; offset += run) {
        run = end - offset;
        if (reducer->in_place)
            point_at_peers(call, inputs, offset, &run);
        const char *own = run_at(&reducer->own, offset, &run);
        char *result = slot ? slot : run_at(&reducer->out, offset, &run);
        if (!own)
            am__view_read(&reducer->own, offset, run, bounce);
        inputs[args->rank] = own ? own : bounce;
        am__reduce(&reduction, inputs, result ? result : bounce, run / args->in.width);
        if (!result)
            am__view_write(&reducer->out, offset, run, bounce);
        slot = slot ? slot + run : NULL;
        AM__EACH_PEER (peer, call->link)
            inputs[peer] = (const char *)inputs[peer] + run;
    }
}

struct range {
    const struct am__collective *call;
    size_t offset;
    char *slot;
};

static void reduce_piece(const void *job, size_t offset, size_t bytes)
{
    const struct range *range = job;
    const struct am__collective *call = range->call;
    const void *inputs[AM_MAX_RANKS];
    _Alignas(AM__LINE) char bounce[AM__HOST_BOUNCE];
    if (!call->reducer.in_place)
        AM__EACH_PEER (peer, call->link)
            inputs[peer] = (const char *)call->reducer.inputs[peer] + offset;
    reduce_runs(call, (struct workspace){inputs, bounce}, range->offset + offset, bytes,
                range->slot ? range->slot + offset : NULL);
}

__attribute__((noinline)) static bool try_spreading(const struct am__collective *call,
                                                    size_t offset, size_t bytes, char *slot)
{
    const struct am__reducer *reducer = &call->reducer;
    const struct am__parallel parallel = am__for_reducing(&call->link->parallel, call->args.size);
    if (!am__spreads_view(&parallel, &reducer->own, bytes) || (!slot && reducer->out.staging))
        return false;
    am__spread(&parallel, bytes, reduce_piece, &(struct range){call, offset, slot});
    return true;
}

void am__reduce_range(struct am__collective *call, size_t offset, size_t bytes, char *slot)
{
    struct workspace workspace = {call->reducer.inputs, call->reducer.bounce};
    if (AM__LIKELY(!call->link->parallel.function) || !try_spreading(call, offset, bytes, slot))
        reduce_runs(call, workspace, offset, bytes, slot);
}
