/* Offload, for a collective whose tensors lie on a bound device. No data moves on the host: this
 * describes the call as a device op, which the device's backend then runs as one-shot, two-shot or
 * direct. */
#include "coll/algo/algorithms.h"
#include "device/op.h"

enum { SHARE_GRAIN = 256 }; /* so that aligned buffers have aligned shares */
enum { LARGEST_ONE_SHOT = 256 << 10 };

static bool is_one_run(struct am__layout layout, bool aligned)
{
    struct am__view_range range;
    am__whole_range(&range, &layout);
    return !range.view.ndim && !(aligned && (uintptr_t)layout.base % layout.width);
}

bool am__has_contiguous_parts(const struct am__coll_args *args)
{
    return args->scatter_dim <= 0 && args->gather_dim <= 0 &&
           !(args->in_place && args->traits->scatters && args->traits->gathers) &&
           (!args->in.bytes || is_one_run(args->in, args->op)) &&
           (!args->out.bytes || is_one_run(args->out, args->op));
}

static void narrow(struct am__view_range *range, am_range share)
{
    range->start = range->length ? share.start : 0;
    range->length = range->length ? share.length : 0;
}

static void describe_ranges(struct am__op_desc *desc, const struct am__coll_args *args, int rank)
{
    const struct am__traits *traits = args->traits;
    bool is_two_shot = traits->reduces && !traits->scatters && !desc->one_shot;
    struct am__layout part;
    if (args->has_in && (traits->reduces || !traits->to_root || rank == args->root)) {
        am__outgoing_part(args, rank, &part);
        am__whole_range(&desc->outgoing[rank], &part);
    }
    bool receives = traits->from_root ? rank == args->root
                                      : traits->gathers || is_two_shot || rank == args->rank;
    if (args->has_out && receives) {
        am__incoming_part(args, rank, &part);
        am__whole_range(&desc->incoming[rank], &part);
    }
    if (is_two_shot) {
        narrow(&desc->outgoing[rank], am__even_share(args, rank, SHARE_GRAIN));
        narrow(&desc->incoming[rank], am__even_share(args, rank, SHARE_GRAIN));
    }
}

static void describe_op(struct am__device_op *op, const struct am__coll_args *args, size_t chunk)
{
    struct am__op_desc *desc = &op->desc;
    struct am__task *task = op->task;
    desc->op = args->op;
    desc->dtype = args->agreed.dtype;
    desc->width = am__width(desc->dtype);
    desc->root = args->root;
    desc->in_place = args->in_place;
    desc->one_shot = desc->op && !args->traits->scatters && args->size > 1 &&
                     args->in.bytes <= am__min(LARGEST_ONE_SHOT, chunk ? chunk : SIZE_MAX);
    for (int rank = 0; rank < args->size; rank++)
        describe_ranges(desc, args, rank);

    size_t reduced = desc->op ? desc->outgoing[args->rank].length : 0;
    for (int peer = 0; peer < args->size; peer++) {
        if (peer == args->rank)
            continue;
        bool gets_result = !desc->one_shot && (desc->kind == AM_ALL_REDUCE ||
                                               (desc->kind == AM_REDUCE && peer == desc->root));
        am__count_sent(task, peer, desc->outgoing[peer].length + (gets_result ? reduced : 0));
        task->stats.bytes_received += desc->incoming[peer].length + reduced;
    }
}

static am_status start(struct am__collective *call, void *state)
{
    (void)state;
    struct am__task_device *device = &call->task->device;
    describe_op(device->op, &call->args, call->link->desc.params.chunk_limit);
    device->op->desc.contiguous = call->flags & AM__CONTIGUOUS;
    for (int rank = 0; rank < call->args.size; rank++)
        device->op->desc.factors[rank] = am__header_from(&call->exchange, rank)->own.factor;
    device->agreed = true;
    return AM_OK;
}

const struct am__algorithm am__device_offload = {.start = start};
