#include "comm/device_submit.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "coll/reduction_args.h"
#include "comm/request.h"
#include "comm/run.h"
#include "comm/wait.h"
#include "device/driver.h"

enum { ON_DEVICES = 0xDE71CE };

/* The device of a tensor that the call uses. *is_alone: all its other bytes are there too. */
static am_device find_device(const am_comm *comm, const am_call *call, bool *is_alone)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool is_root = call->root == comm->link.rank;
    const am_tensor *used[] = {
        call->kind != AM_RECV && (is_root || !traits->from_root) ? &call->in : NULL,
        call->kind != AM_SEND && (is_root || !traits->to_root) ? &call->out : NULL};
    am_device device = {AM_DEVICE_CPU, 0};
    for (int i = 0; i < 2; i++)
        if (used[i] && used[i]->device.kind && (!device.kind || am_tensor_bytes(used[i])))
            device = used[i]->device;
    *is_alone = true;
    for (int i = 0; i < 2; i++)
        *is_alone &= !used[i] || !memcmp(&used[i]->device, &device, sizeof device) ||
                     !used[i]->dtype || !am_tensor_bytes(used[i]);
    return device;
}

static bool suits_backend(const am_comm *comm, const struct am__task *task, am_device device)
{
    const struct am__device_state *state = comm->device_state;
    const am_call *call = &task->call;
    if (!state || !state->transport || memcmp(&device, &state->device, sizeof device) != 0)
        return false;
    if (task->device.captured && strcmp(state->transport, "nccl") != 0)
        return false; /* peer access meets on the host, which a replay would not */
    return am__is_message(call->kind) ? task->device.blocks && call->peer != comm->link.rank
                                      : !am__is_extended_reduction(call, comm->link.rank);
}

static bool hand_off(struct am__device_op *op, bool agreed)
{
    struct am__device_state *state = AM__ITEM(op->context, struct am__device_state, context);
    struct am__task *task = op->task;
    if (agreed && am__is_message(task->call.kind)) { /* a broadcast between two ranks */
        bool sends = task->call.kind == AM_SEND;
        struct am__layout layout;
        am__layout_shape(&layout, sends ? &task->call.in : &task->call.out, "");
        op->desc.peer = task->stats.peer;
        am__whole_range(&(sends ? op->desc.outgoing : op->desc.incoming)[op->desc.peer], &layout);
    }
    op->agreed = agreed;
    am__device_queue_settle(op);
    if (!agreed || task->device.blocks)
        return false;
    am__list_append(&state->posted, &op->posted);
    pthread_cond_broadcast(&state->changed);
    return true;
}

/* With the arrays of its description in the same allocation. */
static const char *add_op(am_comm *comm, struct am__task *task, uint64_t capture)
{
    struct am__device_context *context = &comm->device_state->context;
    size_t ranks = (size_t)comm->link.size;
    struct am__device_op *op =
        calloc(1, sizeof *op + ranks * (2 * sizeof(struct am__view_range) + sizeof(double)));
    if (!op)
        return "out of memory";
    *op = (struct am__device_op){task, context, .timeout = am__timeout_of(comm, task)};
    op->desc = (struct am__op_desc){.kind = task->call.kind,
                                    .peer = am__is_message(task->call.kind) ? 0 : -1,
                                    .outgoing = (struct am__view_range *)(op + 1),
                                    .stream = task->call.stream,
                                    .capture = capture};
    op->desc.incoming = op->desc.outgoing + ranks;
    op->desc.factors = (double *)(op->desc.incoming + ranks);
    const char *why =
        task->device.blocks ? NULL : context->backend->fork(context->handle, &op->desc);
    if (why || !am__device_queue_add(op)) {
        free(op);
        return why;
    }
    task->device.hand_off = hand_off;
    task->device.op = op;
    task->salt = am__fold(task->salt, ON_DEVICES + task->device.captured);
    return NULL;
}

void am__device_submit(am_comm *comm, struct am__task *task)
{
    const am_call *call = &task->call;
    if (task->status != AM_OK || call->kind == AM_BARRIER ||
        (am__is_message(call->kind) && call->peer == AM_NULL_PEER))
        return;
    bool is_alone;
    uint64_t capture = 0;
    am_device device = find_device(comm, call, &is_alone);
    if (device.kind != AM_DEVICE_CUDA || am__check_device(device) != AM_OK)
        return;
    const char *why = am__backend_of(device)->find_capture(device.index, call->stream, &capture);
    task->device.captured = capture;
    if (!why && is_alone && suits_backend(comm, task, device))
        why = add_op(comm, task, capture);
    if (!why && capture && !task->device.op)
        why = "the stream is being captured, and this call is not one that NCCL carries";
    if (why)
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "%s", why));
}

static am_status enqueue_unlocked(am_comm *comm, struct am__device_op *op)
{
    am__unlock(comm);
    am_status status = am__device_enqueue(op);
    am__lock(comm);
    op->task->stats.link = comm->device_state->transport;
    op->task->stats.algorithm = op->desc.algorithm;
    op->task->stats.steps += op->desc.steps;
    return status;
}

void am__enqueue_blocking_call(am_comm *comm, struct am__task *task)
{
    if (task->device.op->agreed)
        am__task_set_error(task, enqueue_unlocked(comm, task->device.op));
}

void *am__enqueue_posted_calls(void *device_state)
{
    struct am__device_state *state = device_state;
    am_comm *comm = state->comm;
    am__lock(comm);
    while (!state->stopping || !am__list_empty(&state->posted)) {
        if (am__list_empty(&state->posted)) {
            pthread_cond_wait(&state->changed, &comm->lock);
            continue;
        }
        struct am__device_op *op = AM__ITEM(state->posted.next, struct am__device_op, posted);
        am_status status = enqueue_unlocked(comm, op);
        am__list_remove(&op->posted);
        am__task_finish(op->task, status);
        pthread_cond_broadcast(&state->changed);
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
    }
    am__unlock(comm);
    return NULL;
}

void am__await_enqueuing(am_request *request)
{
    for (size_t i = 0; i < request->count; i++)
        if (request->calls[i].task.device.holds_post)
            am__wait_until(request->comm, am__has_finished, &request->calls[i].task);
}

void am__finish_device_op(am_comm *comm, struct am__task *task)
{
    struct am__device_op *op = task->device.op;
    const struct am__device_context *context = &comm->device_state->context;
    if (op->desc.event) {
        am__lock(comm); /* as at the fork */
        const char *why = context->backend->join(context->handle, &op->desc);
        am__unlock(comm);
        if (why && task->status == AM_OK)
            am__task_set_error(task, am__device_fail(context, why));
    }
    task->device.kernels = op->desc.kernels;
    task->device.op = NULL;
    free(op);
}
