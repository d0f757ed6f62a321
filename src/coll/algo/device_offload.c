/* Offload, for a collective whose tensors lie on a bound device. No data moves on the host: this
 * describes the call as a job, which the device's backend then runs as two-shot or direct. */
#include "coll/algo/algorithms.h"
#include "device/op.h"

enum { SHARE_GRAIN = 256 }; /* so that aligned buffers have aligned shares */

static void narrow(struct am__piece *piece, am_range share)
{
    piece->start = piece->end ? share.start : 0;
    piece->end = piece->end ? share.start + share.length : 0;
}

static void describe_pieces(struct am__device_job *job, const struct am__coll_args *args, int rank)
{
    const struct am__traits *traits = args->traits;
    bool is_two_shot = traits->reduces && !traits->scatters;
    struct am__layout part;
    if (args->has_in && (is_two_shot || !traits->to_root || rank == args->root)) {
        am__outgoing_part(args, rank, &part);
        am__take_whole(&job->outgoing[rank], &part);
    }
    bool comes = traits->from_root ? rank == args->root
                                   : traits->gathers || is_two_shot || rank == args->rank;
    if (args->has_out && comes) {
        am__incoming_part(args, rank, &part);
        am__take_whole(&job->incoming[rank], &part);
    }
    if (is_two_shot) {
        narrow(&job->outgoing[rank], am__even_share(args, rank, SHARE_GRAIN));
        narrow(&job->incoming[rank], am__even_share(args, rank, SHARE_GRAIN));
    }
}

static size_t length_of(const struct am__piece *piece)
{
    return piece->end - piece->start;
}

void am__describe_collective_op(struct am__device_op *op, const struct am__coll_args *args)
{
    struct am__device_job *job = &op->job;
    struct am__task *task = op->task;
    job->kind = task->call.kind;
    job->op = args->op;
    job->dtype = args->agreed.dtype;
    job->width = am__width(job->dtype);
    job->root = args->root;
    job->in_place = args->in_place;
    for (int rank = 0; rank < args->size; rank++)
        describe_pieces(job, args, rank);

    size_t reduced = job->op ? length_of(&job->outgoing[args->rank]) : 0;
    for (int peer = 0; peer < args->size; peer++) {
        if (peer == args->rank)
            continue;
        bool gets_result =
            job->kind == AM_ALL_REDUCE || (job->kind == AM_REDUCE && peer == job->root);
        am__count_sent(task, peer, length_of(&job->outgoing[peer]) + (gets_result ? reduced : 0));
        task->stats.bytes_received += length_of(&job->incoming[peer]) + reduced;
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
        device->op->job.factors[rank] = call->exchange.headers[rank]->own.factor;
    device->agreed = true;
    return AM_OK;
}

const struct am__algorithm am__device_offload = {.start = start};
