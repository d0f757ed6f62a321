#include "device/op.h"

#include <stdlib.h>

enum { SHARE_GRAIN = 256 }; /* so that aligned buffers have aligned shares */

struct am__device_op *am__device_op_create(struct am__task *task, int members)
{
    size_t count = (size_t)members;
    struct am__device_op *device_op =
        calloc(1, sizeof *device_op + count * (2 * sizeof(struct am__piece) + sizeof(double)));
    if (!device_op)
        return NULL;
    device_op->task = task;
    device_op->job.outgoing = (struct am__piece *)(device_op + 1);
    device_op->job.incoming = device_op->job.outgoing + count;
    device_op->job.factors = (double *)(device_op->job.incoming + count);
    return device_op;
}

static void take_whole(struct am__piece *piece, struct am__layout *layout)
{
    layout->stage = NULL; /* the back end addresses it directly */
    am__view_of(&piece->view, layout);
    piece->end = layout->bytes;
}

static void narrow(struct am__piece *piece, am_range share)
{
    piece->start = piece->end ? share.start : 0;
    piece->end = piece->end ? share.start + share.length : 0;
}

static void describe_pieces(struct am__device_job *job, const struct am__coll_args *args, int rank)
{
    const struct am__traits *traits = args->traits;
    bool spreads = traits->reduces && !traits->scatters;
    struct am__layout part;
    if (args->has_in && (spreads || !traits->to_root || rank == args->root)) {
        am__outgoing_part(args, rank, &part);
        take_whole(&job->outgoing[rank], &part);
    }
    bool comes =
        traits->from_root ? rank == args->root : traits->gathers || spreads || rank == args->rank;
    if (args->has_out && comes) {
        am__incoming_part(args, rank, &part);
        take_whole(&job->incoming[rank], &part);
    }
    if (spreads) {
        narrow(&job->outgoing[rank], am__even_share(args, rank, SHARE_GRAIN));
        narrow(&job->incoming[rank], am__even_share(args, rank, SHARE_GRAIN));
    }
}

static size_t length_of(const struct am__piece *piece)
{
    return piece->end - piece->start;
}

void am__describe_collective_op(struct am__device_op *device_op, const struct am__coll_args *args)
{
    struct am__device_job *job = &device_op->job;
    struct am__task *task = device_op->task;
    job->kind = task->call.kind;
    job->op = args->op;
    job->dtype = args->agreed.dtype;
    job->width = am__width(job->dtype);
    job->root = args->root;
    job->in_place = args->in_place;
    for (int rank = 0; rank < args->size; rank++)
        describe_pieces(job, args, rank);

    size_t reduced = job->op ? length_of(&job->outgoing[args->rank]) : 0;
    AM__EACH_PEER (peer, args) {
        bool gets_result =
            job->kind == AM_ALL_REDUCE || (job->kind == AM_REDUCE && peer == job->root);
        am__count_sent(task, peer, length_of(&job->outgoing[peer]) + (gets_result ? reduced : 0));
        task->stats.bytes_received += length_of(&job->incoming[peer]) + reduced;
    }
}

void am__describe_message_op(struct am__device_op *device_op)
{
    const am_call *call = &device_op->task->call;
    bool sends = call->kind == AM_SEND;
    struct am__layout layout;
    am__layout_shape(&layout, sends ? &call->in : &call->out, "");
    device_op->job.kind = call->kind;
    take_whole(sends ? &device_op->job.outgoing[1] : &device_op->job.incoming[0], &layout);
}
