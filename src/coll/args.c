#include "coll/args.h"

#include <stdlib.h>

#include "coll/given_parts.h"
#include "coll/header.h"
#include "coll/reduction_args.h"
#include "device/staging.h"
#include "tensor/split.h"

/* The tensors that count on this rank; NULL for one that does not. */
struct operands {
    const am_tensor *in, *out;
};

bool am__args_init(struct am__coll_args *args, const struct am__link *link)
{
    *args = (struct am__coll_args){.rank = link->rank, .size = link->size};
    args->send_ranges = calloc(2 * (size_t)link->size, sizeof(am_range));
    args->receive_ranges = args->send_ranges ? args->send_ranges + link->size : NULL;
    return args->send_ranges;
}

void am__args_release(struct am__coll_args *args)
{
    free(args->send_ranges);
}

size_t am__args_unit(const struct am__coll_args *args, int dim)
{
    bool packed = !am__is_numeric(args->agreed.dtype) && dim == args->agreed.ndim - 1;
    return packed ? am_dtype_block(args->agreed.dtype) : 1;
}

void am__outgoing_part(const struct am__coll_args *args, int rank, struct am__layout *part)
{
    if (args->traits->scatters)
        am__layout_slice(part, &args->in, args->scatter_dim, args->send_ranges[rank]);
    else
        *part = args->in;
}

void am__incoming_part(const struct am__coll_args *args, int rank, struct am__layout *part)
{
    if (args->traits->gathers)
        am__layout_slice(part, &args->out, args->gather_dim, args->receive_ranges[rank]);
    else
        *part = args->out;
}

am_range am__even_share(const struct am__coll_args *args, int rank, size_t grain)
{
    size_t grains = (args->in.bytes + grain - 1) / grain, ranks = (size_t)args->size;
    size_t index = (size_t)rank, each = grains / ranks, longer = grains % ranks;
    size_t first = index * each + am__min(index, longer), last = first + each + (index < longer);
    size_t start = am__min(first * grain, args->in.bytes);
    return (am_range){start, am__min(last * grain, args->in.bytes) - start};
}

static am_status read_scalars(struct am__coll_args *args, const am_call *call)
{
    AM__CHECK_ARG(am__is_kind(call->kind), "there is no kind of call %d", (int)call->kind);
    const struct am__traits *traits = args->traits = am__traits_of(call->kind);
    bool exchange = call->kind == AM_EXCHANGE;
    int dim = exchange ? 0 : call->dim;
    args->op = traits->reduces ? call->op : 0;
    args->root = am__is_rooted(args) ? call->root : 0;
    args->scatter_dim = traits->scatters ? dim : AM__NO_DIM;
    args->gather_dim = call->kind == AM_ALL_TO_ALL ? call->concat_dim
                       : traits->gathers           ? dim
                                                   : AM__NO_DIM;
    args->ragged = exchange || (call->ragged && traits->gathers && !traits->scatters);
    args->has_in = args->has_out = args->in_place = args->has_gaps = false;
    args->in.bytes = args->out.bytes = 0;
    args->in.staging = args->out.staging = NULL;
    args->in_staging.failed = args->out_staging.failed = args->combiner.failed = false;
    args->is_extended = am__is_extended_reduction(call, args->rank);
    args->by_subtrees = args->tells_run = false;
    args->free_dim = args->ragged || am__is_rooted(args)
                         ? (traits->scatters ? args->scatter_dim : args->gather_dim)
                         : AM__NO_DIM;
    args->unevenness = args->variant = 0;
    AM__CHECK_ARG(args->root >= 0 && args->root < args->size, "root %d is not among the %d ranks",
                  args->root, args->size);
    return AM_OK;
}

static struct operands choose_operands(const struct am__coll_args *args, const am_call *call)
{
    bool is_root = args->rank == args->root;
    if (call->kind == AM_BROADCAST && is_root &&
        !(am__is_given(&call->in) && am__is_given(&call->out)))
        return (struct operands){am__is_given(&call->in) ? &call->in : &call->out, NULL};
    return (struct operands){is_root || !args->traits->from_root ? &call->in : NULL,
                             is_root || !args->traits->to_root ? &call->out : NULL};
}

static am_status check_dims(const struct am__coll_args *args, const am_tensor *tensor,
                            const char *role)
{
    if (args->traits->scatters)
        AM__TRY(am__check_dim(tensor, args->scatter_dim, role));
    return args->traits->gathers ? am__check_dim(tensor, args->gather_dim, role) : AM_OK;
}

static am_status take_operands(struct am__coll_args *args, struct operands operands, void *stream)
{
    args->has_in = operands.in;
    args->has_out = operands.out;
    if (operands.in) {
        AM__TRY(am__layout_staged(&args->in, operands.in, false, &args->in_staging, stream));
        AM__TRY(check_dims(args, operands.in, "in"));
        args->agreed = *operands.in;
    }
    if (operands.out) {
        AM__TRY(am__layout_staged(&args->out, operands.out, true, &args->out_staging, stream));
        AM__TRY(check_dims(args, operands.out, "out"));
        if (!operands.in)
            args->agreed = *operands.out;
    }
    return args->traits->reduces ? am__check_reduction(args->agreed.dtype, args->op) : AM_OK;
}

/* Only the ranges are signed, so equal splits may be spelled differently. */
static am_status divide(struct am__coll_args *args, const am_split *split, const am_tensor *whole,
                        int dim, am_range *ranges)
{
    size_t length = whole->shape[dim];
    AM__TRY(am__check_split(split, length, args->size));
    struct am__split_iterator shares;
    am__split_iterator_init(&shares, split, length, args->size);
    size_t each = length / (size_t)args->size, longer = length % (size_t)args->size;
    uint64_t hash = am__fold(args->unevenness, (uint64_t)dim + 1);
    bool balanced = true;
    for (int rank = 0; rank < args->size; rank++) {
        ranges[rank] = am__split_next(&shares);
        balanced &= ranges[rank].length == each + ((size_t)rank < longer);
        hash = am__fold(hash, ranges[rank].length);
        AM__TRY(am__range_in_blocks(whole, dim, &ranges[rank]));
    }
    if (!balanced && args->free_dim == AM__NO_DIM)
        args->unevenness = hash;
    return AM_OK;
}

static am_status divide_input(struct am__coll_args *args, const am_call *call)
{
    if (call->kind != AM_EXCHANGE)
        return divide(args, &call->split, &call->in, args->scatter_dim, args->send_ranges);
    AM__CHECK_ARG(call->send_counts, "send_counts is NULL");
    am_status status =
        divide(args, &(am_split){.counts = call->send_counts}, &call->in, 0, args->send_ranges);
    return status == AM_OK ? AM_OK : am__fail(status, "send_counts: %s", am__last_error());
}

static am_status divide_output(struct am__coll_args *args, const am_call *call)
{
    if (args->scatter_dim != args->gather_dim)
        return divide(args, args->traits->scatters ? &call->concat_split : &call->split, &call->out,
                      args->gather_dim, args->receive_ranges);
    size_t length = args->send_ranges[args->rank].length;
    for (int rank = 0; rank < args->size; rank++)
        args->receive_ranges[rank] = (am_range){(size_t)rank * length, length};
    return AM_OK;
}

static size_t own_length(const struct am__coll_args *args, const am_range *ranges, int dim)
{
    return ranges[args->rank].length * am__args_unit(args, dim);
}

static am_status check_shapes(const struct am__coll_args *args, const am_tensor *in,
                              const am_tensor *out)
{
    int scatter_dim = args->scatter_dim, gather_dim = args->gather_dim;
    am_tensor wanted = *in;
    if (args->is_extended && am__converts(in->dtype, out->dtype))
        wanted.dtype = out->dtype;
    if (args->traits->scatters)
        wanted.shape[scatter_dim] = own_length(args, args->send_ranges, scatter_dim);
    if (args->traits->gathers && (args->ragged || gather_dim != scatter_dim))
        wanted.shape[gather_dim] = out->shape[gather_dim];
    else if (args->traits->gathers)
        wanted.shape[gather_dim] *= (size_t)args->size;
    AM__TRY(am__check_shape("out", out, &wanted));

    if (!args->traits->gathers || args->ragged || gather_dim == scatter_dim ||
        in->shape[gather_dim] == own_length(args, args->receive_ranges, gather_dim))
        return AM_OK;
    wanted = *in;
    wanted.shape[gather_dim] = own_length(args, args->receive_ranges, gather_dim);
    return am__check_shape("in, this rank's share of out,", in, &wanted);
}

static bool works_in_place(const struct am__coll_args *args)
{
    if (args->ragged)
        return false;
    if (args->traits->scatters && args->traits->gathers && args->size > 1) {
        bool even = args->scatter_dim == args->gather_dim;
        for (int rank = 1; rank < args->size; rank++)
            even &= args->send_ranges[rank].length == args->send_ranges[0].length;
        return even && am__same_place(&args->in, &args->out);
    }
    struct am__layout outgoing, incoming;
    am__outgoing_part(args, args->rank, &outgoing);
    am__incoming_part(args, args->rank, &incoming);
    return am__same_place(&outgoing, &incoming);
}

static am_status check_tensors(struct am__coll_args *args, const am_call *call)
{
    struct operands operands = choose_operands(args, call);
    am_tensor input;
    if (AM__UNLIKELY(args->is_extended)) {
        AM__TRY(am__begin_extended(args, call, &input));
        operands.in = &input;
    }
    AM__TRY(take_operands(args, operands, call->stream));
    if (args->traits->scatters && operands.in)
        AM__TRY(divide_input(args, call));
    if (args->traits->gathers && operands.out && !args->ragged)
        AM__TRY(divide_output(args, call));
    if (operands.in && operands.out)
        AM__TRY(check_shapes(args, operands.in, operands.out));
    if (AM__UNLIKELY(args->is_extended))
        return am__finish_extended(args);
    if (!operands.in || !operands.out)
        return AM_OK;

    if (args->traits->gathers && args->gather_dim != args->scatter_dim)
        args->agreed.shape[args->gather_dim] = operands.out->shape[args->gather_dim];
    if (args->parts)
        return am__place_given_parts(args);
    args->in_place = am__overlap(&args->in, &args->out);
    if (args->in_place && !works_in_place(args))
        return am__fail(
            AM_ERR_ARGUMENT, "in and out overlap, but %s",
            args->ragged ? "a ragged call cannot work in place"
            : args->traits->scatters == args->traits->gathers
                ? "working in place needs one view for both, in equal shares"
                : "working in place needs the smaller to be this rank's share of the larger");
    return AM_OK;
}

static uint64_t sign(const struct am__coll_args *args, const struct am__task *task)
{
    am_kind kind = task->call.kind;
    const am_tensor *agreed = &args->agreed;
    int dim = args->traits->scatters  ? args->scatter_dim
              : args->traits->gathers ? args->gather_dim
                                      : 0;
    uint64_t hash =
        am__sign(kind, args->op, args->root, dim, kind == AM_ALL_TO_ALL ? args->gather_dim : 0,
                 agreed->ndim, args->ragged, agreed->dtype);
    for (int d = 0; d < agreed->ndim; d++)
        hash = am__fold(hash, d == args->free_dim ? 0 : agreed->shape[d]);
    if (args->unevenness || task->salt)
        hash = am__fold(am__fold(hash, args->unevenness), task->salt);
    if (task->batch > 1)
        hash = am__fold(hash, task->batch);
    uint64_t variant = am__fold_text(args->variant, task->purpose);
    return variant ? am__sign_variant(am__signature_of(hash), variant) : am__signature_of(hash);
}

am_status am__check_args(struct am__coll_args *args, const struct am__task *task)
{
    const am_call *call = &task->call;
    args->parts = task->parts;
    AM__TRY(read_scalars(args, call));
    if (call->kind == AM_BARRIER)
        args->agreed = (am_tensor){0};
    else
        AM__TRY(check_tensors(args, call));
    args->signature = sign(args, task);
    return AM_OK;
}
