#include "device/op.h"

#include <stdlib.h>

struct am__device_op *am__device_op_create(struct am__task *task, int members)
{
    size_t count = (size_t)members;
    struct am__device_op *op =
        calloc(1, sizeof *op + count * (2 * sizeof(struct am__piece) + sizeof(double)));
    if (!op)
        return NULL;
    op->task = task;
    op->job.outgoing = (struct am__piece *)(op + 1);
    op->job.incoming = op->job.outgoing + count;
    op->job.factors = (double *)(op->job.incoming + count);
    return op;
}

void am__take_whole(struct am__piece *piece, struct am__layout *layout)
{
    layout->staging = NULL; /* the back end addresses it directly */
    am__view_of(&piece->view, layout);
    piece->end = layout->bytes;
}

void am__describe_message_op(struct am__device_op *op)
{
    const am_call *call = &op->task->call;
    bool sends = call->kind == AM_SEND;
    struct am__layout layout;
    am__layout_shape(&layout, sends ? &call->in : &call->out, "");
    op->job.kind = call->kind;
    am__take_whole(sends ? &op->job.outgoing[1] : &op->job.incoming[0], &layout);
}
