/* Offload, for a collective whose tensors lie on a bound device. No data moves on the host: this
 * describes the call as a device op, which the device's backend then runs as two-shot or direct. */
#include "coll/algo/algorithms.h"
#include "device/op.h"

enum { SHARE_GRAIN = 256 }; /* so that aligned buffers have aligned shares */

static void narrow(struct am__view_range *range, am_range share)
{
    range->start = range->length ? share.start : 0;
    range->length = range->length ? share.length : 0;
}

static void describe_ranges(struct am__op_desc *desc, const struct am__coll_args *args, int rank)
{
    const struct am__traits *traits = args->traits;
    bool is_two_shot = traits->reduces && !traits->scatters;
    struct am__layout part;
    if (args->has_in && (is_two_shot || !traits->to_root || rank == args->root)) {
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

void am__describe_collective_op(struct am__device_op *op, const struct am__coll_args *args)
{
    struct am__op_desc *desc = &op->desc;
    struct am__task *task = op->task;
    desc->kind = task->call.kind;
    desc->op = args->op;
    desc->dtype = args->agreed.dtype;
    desc->width = am__width(desc->dtype);
    desc->root = args->root;
    desc->in_place = args->in_place;
    for (int rank = 0; rank < args->size; rank++)
        describe_ranges(desc, args, rank);

    size_t reduced = desc->op ? desc->outgoing[args->rank].length : 0;
    for (int peer = 0; peer < args->size; peer++) {
        if (peer == args->rank)
            continue;
        bool gets_result =
            desc->kind == AM_ALL_REDUCE || (desc->kind == AM_REDUCE && peer == desc->root);
        am__count_sent(task, peer, desc->outgoing[peer].length + (gets_result ? reduced : 0));
        task->stats.bytes_received += desc->incoming[peer].length + reduced;
    }
}

static am_status start(struct am__collective *call, void *state)
{
    (void)state;
    struct am__task_device *device = &call->task->device;
    if (!device->hand_off)
        return AM_OK;
    am__describe_collective_op(device->op, &call->args);
    for (int rank = 0; rank < call->args.size; rank++)
        device->op->desc.factors[rank] = am__header_from(&call->exchange, rank)->own.factor;
    device->agreed = true;
    return AM_OK;
}

const struct am__algorithm am__device_offload = {.start = start};
