/* am_reshard: changes how a tensor is spread over ranks, with at most one collective.
 *
 *   from \ to    replicated   sharded                       partial
 *   replicated   copy         slice                         rank 0 copies, the others are zero
 *   sharded      all-gather   all-to-all, exchange or copy  own share, and zero around it
 *   partial      all-reduce   reduce-scatter                copy
 */
#include "allmesh/reshard.h"

#include "comm/run.h"
#include "tensor/split.h"

struct resharding {
    am_comm *comm;
    const am_tensor *in, *out;
    am_placement from, to;
    bool local;    /* no collective is needed */
    size_t length; /* of the whole, between two splits of one dimension */
    struct am__task task;
    size_t send_counts[AM_MAX_RANKS];
};

static am_status own_range(const struct resharding *state, const am_placement *placement,
                           size_t length, am_range *range)
{
    return am_split_range(&placement->split, length, am_size(state->comm), am_rank(state->comm),
                          range);
}

/* For floats -0, the one value that leaves a sum's bits alone. Both CPUs are little-endian. */
static am_status fill_with_zero(const am_tensor *whole, int dim, am_range range)
{
    am_tensor part = *whole;
    if (dim != AM__NO_DIM)
        AM__TRY(am_tensor_slice(whole, dim, range, &part));
    static const uint64_t signs[] = {[1] = 0x80, [2] = 0x8000, [4] = 1u << 31, [8] = 1ull << 63};
    uint64_t zero = am__is_float(part.dtype) ? signs[am__width(part.dtype)] : 0;
    am_tensor zeros = {.data = &zero, .dtype = part.dtype, .ndim = part.ndim, .repeated = true};
    memcpy(zeros.shape, part.shape, sizeof zeros.shape);
    return am_tensor_copy(&zeros, &part);
}

static am_status make_partial(const struct resharding *state)
{
    const am_tensor *in = state->in, *out = state->out;
    AM__TRY(am__check_reduction(out->dtype, AM_SUM));
    if (state->from.kind == AM_REPLICATED) {
        AM__TRY(am__check_shape("out", out, in));
        return am_rank(state->comm) ? fill_with_zero(out, AM__NO_DIM, (am_range){0})
                                    : am_tensor_copy(in, out);
    }
    int dim = state->from.dim;
    am_range own;
    am_tensor share;
    AM__TRY(am__check_dim(out, dim, "out"));
    AM__TRY(own_range(state, &state->from, out->shape[dim], &own));
    AM__TRY(am_tensor_slice(out, dim, own, &share));
    AM__TRY(am__check_shape("in, this rank's share of out,", in, &share));
    AM__TRY(am_tensor_copy(in, &share));
    size_t end = own.start + own.length;
    AM__TRY(fill_with_zero(out, dim, (am_range){0, own.start}));
    return fill_with_zero(out, dim, (am_range){end, out->shape[dim] - end});
}

static am_status reshard_locally(const struct resharding *state)
{
    am_tensor source = *state->in;
    if (state->from.kind != state->to.kind && state->to.kind == AM_PARTIAL)
        return make_partial(state);
    if (state->from.kind != state->to.kind)
        AM__TRY(am_tensor_share(state->in, state->to.dim, &state->to.split, am_size(state->comm),
                                am_rank(state->comm), &source));
    return am_tensor_copy(&source, state->out);
}

/* The same elements with `dim` first, which is where an exchange cuts. Blocks become elements. */
static am_status move_dim_to_front(const am_tensor *tensor, int dim, const char *role,
                                   am_tensor *view)
{
    struct am__layout layout;
    AM__TRY(am__layout_shape(&layout, tensor, role));
    *view = *tensor;
    view->repeated = true;
    if (!am__is_numeric(tensor->dtype))
        view->dtype = AM_OPAQUE(layout.width);
    for (int d = 0; d < layout.ndim; d++) {
        int from = d == 0 ? dim : d <= dim ? d - 1 : d;
        view->shape[d] = layout.shape[from];
        view->strides[d] = layout.strides[from] / (ptrdiff_t)layout.width;
    }
    return AM_OK;
}

static size_t stated_length(const am_placement *placement, int ranks)
{
    size_t length = placement->length;
    for (int rank = 0; !placement->length && placement->split.counts && rank < ranks; rank++)
        length += placement->split.counts[rank];
    return length;
}

static bool same_rule(const am_split *a, const am_split *b, int ranks)
{
    return am__max(a->granule, 1) == am__max(b->granule, 1) && !a->weights == !b->weights &&
           (!a->weights || !memcmp(a->weights, b->weights, (size_t)ranks * sizeof *a->weights));
}

/* Between two splits of one dimension: whether any share differs. */
static am_status compare_splits(struct resharding *state)
{
    int ranks = am_size(state->comm);
    size_t from = stated_length(&state->from, ranks), to = stated_length(&state->to, ranks);
    if (from && to && from != to)
        return am__fail(AM_ERR_ARGUMENT, "`from` has a length of %zu, but `to` of %zu", from, to);
    state->length = am__max(from, to);
    AM__TRY(am__check_split(&state->from.split, state->length, ranks));
    AM__TRY(am__check_split(&state->to.split, state->length, ranks));

    /* A rank whose shares are empty cannot tell a forgotten length from 0, so it must ask. */
    bool differ = !state->length && !same_rule(&state->from.split, &state->to.split, ranks);
    struct am__split_iterator before, after;
    am__split_iterator_init(&before, &state->from.split, state->length, ranks);
    am__split_iterator_init(&after, &state->to.split, state->length, ranks);
    state->task.salt = (uint64_t)state->from.dim;
    for (int rank = 0; rank < ranks; rank++) {
        size_t old = am__split_next(&before).length, share = am__split_next(&after).length;
        state->task.salt = am__fold(am__fold(state->task.salt, old), share);
        differ |= old != share;
    }
    state->local = !differ;
    return AM_OK;
}

static am_status check_share(const struct resharding *state, const am_placement *placement,
                             const am_tensor *tensor, const char *role)
{
    am_range own;
    AM__TRY(am__check_dim(tensor, placement->dim, role));
    AM__TRY(own_range(state, placement, state->length, &own));
    size_t held = tensor->shape[placement->dim];
    if (held == own.length || (state->local && !state->length))
        return AM_OK;
    AM__CHECK_ARG(state->length, "between two splits of one dimension, set `length`");
    return am__fail(AM_ERR_ARGUMENT, "%s has a length of %zu, but this rank's share of %zu is %zu",
                    role, held, state->length, own.length);
}

/* Each rank sends the overlaps of its old share with the new ones. */
static am_status prepare_exchange(struct resharding *state)
{
    int dim = state->from.dim, ranks = am_size(state->comm);
    am_tensor wanted = *state->in;
    wanted.shape[dim] = state->out->shape[dim];
    AM__TRY(am__check_shape("out", state->out, &wanted));
    am_range own;
    struct am__split_iterator after;
    AM__TRY(own_range(state, &state->from, state->length, &own));
    am__split_iterator_init(&after, &state->to.split, state->length, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        am_range share = am__split_next(&after);
        size_t start = am__max(own.start, share.start);
        size_t end = am__min(own.start + own.length, share.start + share.length);
        am_range sent = {0, end > start ? end - start : 0};
        AM__TRY(am__range_in_blocks(state->in, dim, &sent));
        state->send_counts[rank] = sent.length;
    }
    state->task.call.kind = AM_EXCHANGE;
    state->task.call.send_counts = state->send_counts;
    AM__TRY(move_dim_to_front(state->in, dim, "in", &state->task.call.in));
    return move_dim_to_front(state->out, dim, "out", &state->task.call.out);
}

static am_status check_kind(am_placement_kind kind, const char *role)
{
    AM__CHECK_ARG(kind >= AM_REPLICATED && kind <= AM_PARTIAL, "`%s` has no valid kind (%d)", role,
                  (int)kind);
    return AM_OK;
}

static am_status prepare(struct resharding *state)
{
    am_placement from = state->from, to = state->to;
    am_call *call = &state->task.call;
    bool keeps_dim = from.kind == AM_SHARDED && to.kind == AM_SHARDED && from.dim == to.dim;
    struct am__layout layout;
    AM__TRY(check_kind(from.kind, "from"));
    AM__TRY(check_kind(to.kind, "to"));
    if (keeps_dim) /* before the tensors, so that one rank's bad one cannot change the choice */
        AM__TRY(compare_splits(state));
    AM__TRY(am__layout_shape(&layout, state->in, "in"));
    AM__TRY(am__layout_shape(&layout, state->out, "out"));
    if (keeps_dim) {
        AM__TRY(check_share(state, &from, state->in, "in"));
        AM__TRY(check_share(state, &to, state->out, "out"));
        return state->local ? AM_OK : prepare_exchange(state);
    }
    call->in = *state->in;
    call->out = *state->out;
    bool shards = to.kind == AM_SHARDED;
    call->kind = from.kind == AM_PARTIAL ? (shards ? AM_REDUCE_SCATTER : AM_ALL_REDUCE)
                                         : (shards ? AM_ALL_TO_ALL : AM_ALL_GATHER);
    call->dim = shards ? to.dim : from.dim;
    call->split = shards ? to.split : from.split;
    call->concat_dim = from.dim;
    call->concat_split = from.split;
    return AM_OK;
}

am_status am_reshard(am_comm *comm, const am_tensor *in, am_placement from, const am_tensor *out,
                     am_placement to)
{
    AM__TRY(am__check_handle(comm));
    struct resharding state;
    state.comm = comm;
    state.in = in;
    state.out = out;
    state.from = from;
    state.to = to;
    state.local = from.kind == AM_REPLICATED || to.kind == AM_PARTIAL;
    am__task_init(&state.task);
    state.task.call = (am_call){.op = AM_SUM, .label = "reshard"};
    am_status status = prepare(&state);
    if (!state.local) {
        if (status != AM_OK) { /* the other ranks are in a collective, and must hear of it */
            state.task.purpose = "reshard";
            state.task.call.label = NULL;
            am__task_set_error(&state.task, status);
        }
        return am__run(comm, &state.task);
    }
    if (am__has_failed(&comm->link, am__next_collective(&comm->link)))
        status = am__fail_with_cause(&comm->link, 0);
    else if (status == AM_OK)
        status = reshard_locally(&state);
    return am__record_error(comm, am__in_context(status, "%s", "reshard"));
}
