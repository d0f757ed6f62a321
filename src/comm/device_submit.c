#include "comm/device_submit.h"

#include <stdio.h>
#include <stdlib.h>

#include "allmesh/collectives.h"
#include "coll/algo/algorithms.h"
#include "coll/reduction_args.h"
#include "comm/wait.h"

enum { MOST_CHECKS = 64, ON_DEVICES = 0xDE71CE };

/* A deferred check. It outlives its call, so it holds copies of all that the call points to. */
struct check {
    struct am__task task;
    struct am__device_op op;
    char label[AM__CALL_NAME_BYTES];
    struct {
        size_t counts[AM__MOST_DEVICE_RANKS];
        uint32_t weights[AM__MOST_DEVICE_RANKS];
    } splits[2];
};

static bool lies_on(const am_tensor *tensor, am_device device)
{
    return tensor->device.kind == device.kind && tensor->device.index == device.index;
}

/* All tensors that the call uses must be there, and at least one; but an empty one is anywhere. */
static bool is_on_bound_device(const am_comm *comm, const am_call *call)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool is_root = call->root == comm->link.rank, found = false;
    const am_tensor *used[] = {
        call->kind != AM_RECV && (is_root || !traits->from_root) ? &call->in : NULL,
        call->kind != AM_SEND && (is_root || !traits->to_root) ? &call->out : NULL};
    for (int i = 0; i < 2 && call->kind != AM_BARRIER; i++) {
        if (used[i] && lies_on(used[i], comm->device_state->context.device))
            found = true;
        else if (used[i] && used[i]->dtype && am_tensor_bytes(used[i]))
            return false;
    }
    return found && !(am__is_message(call->kind) &&
                      (call->peer == comm->link.rank || call->peer == AM_NULL_PEER));
}

static void hand_off_collective(struct am__device_op *op)
{
    am__device_worker_add(((am_comm *)op->owner)->device_state->workers[0], op);
}

static void hand_off_message(struct am__device_op *op)
{
    am_comm *comm = op->owner;
    struct am__task *task = op->task;
    int peer = task->stats.peer, rank = comm->link.rank;
    bool sends = task->call.kind == AM_SEND;
    struct am__device_worker **worker = &comm->device_state->workers[1 + 2 * peer + !sends];
    struct am__device_ranks ranks = {false, sends ? rank : peer, sends ? peer : rank};
    am_status status = *worker ? AM_OK
                               : am__device_worker_start(&comm->device_state->context, ranks,
                                                         comm->settings.timeout, worker);
    if (status == AM_OK) { /* a message is a broadcast between two ranks */
        struct am__layout layout;
        am__layout_shape(&layout, sends ? &task->call.in : &task->call.out, "");
        op->desc.kind = task->call.kind;
        am__whole_range(sends ? &op->desc.outgoing[1] : &op->desc.incoming[0], &layout);
        am__device_worker_add(*worker, op);
    } else {
        am__task_report(task, &comm->link, status);
        am__task_finish(task, status);
    }
}

static void copy_arrays(struct check *check, size_t ranks)
{
    am_call *call = &check->task.call;
    am_split *splits[] = {&call->split, &call->concat_split};
    const struct am__traits *traits = am__traits_of(call->kind);
    for (int i = 0; i < 2; i++) {
        bool is_read = i ? call->kind == AM_ALL_TO_ALL && call->dim != call->concat_dim
                         : traits->scatters || traits->gathers;
        if (is_read && splits[i]->counts)
            splits[i]->counts =
                memcpy(check->splits[i].counts, splits[i]->counts, ranks * sizeof(size_t));
        if (is_read && splits[i]->weights)
            splits[i]->weights =
                memcpy(check->splits[i].weights, splits[i]->weights, ranks * sizeof(uint32_t));
    }
    snprintf(check->label, sizeof check->label, "%s", call->label ? call->label : "");
    call->label = check->label;
}

/* Not if it needs the others' counts or factors, nor past a call that waits for its check. */
static bool defer_check(am_comm *comm, struct am__task *task)
{
    struct am__device_state *state = comm->device_state;
    const struct am__task *first = am__first_task(&comm->engine.queue);
    am__reap_deferred_checks(comm);
    if (state->check_count >= MOST_CHECKS || (first && first->stats.number <= state->last_held) ||
        am__has_failed(&comm->link, AM__ANY_CALL) || am__check_args(&state->args, task) != AM_OK ||
        state->args.ragged || state->args.op == AM_SCALED_SUM)
        return false;
    struct check *check = malloc(sizeof *check);
    if (!check)
        return false;
    am__task_init(&check->task);
    check->task.call = task->call;
    check->task.stats = task->stats;
    check->task.salt = task->salt;
    check->task.batch = task->batch;
    check->task.device.op = &check->op;
    check->op = (struct am__device_op){.task = &check->task};
    copy_arrays(check, (size_t)comm->link.size);
    am__list_append(&state->checks, &check->op.node);
    state->check_count++;
    am__list_append(&comm->unfinished, &check->task.unfinished);
    am__engine_submit(&comm->engine, &check->task);
    am__start_deadline(&comm->deadlines, &check->task);

    task->stats.number = check->task.stats.number;
    am__task_posted(task);
    am__task_matched(task);
    am__describe_collective_op(task->device.op, &state->args);
    hand_off_collective(task->device.op);
    return true;
}

/* With the arrays of its description in the same allocation. */
static struct am__device_op *create_op(am_comm *comm, struct am__task *task, size_t ranks)
{
    struct am__device_op *op =
        calloc(1, sizeof *op + ranks * (2 * sizeof(struct am__view_range) + sizeof(double)));
    if (!op)
        return NULL;
    *op = (struct am__device_op){task, comm, .timeout = am__timeout_of(comm, task)};
    op->desc.outgoing = (struct am__view_range *)(op + 1);
    op->desc.incoming = op->desc.outgoing + ranks;
    op->desc.factors = (double *)(op->desc.incoming + ranks);
    return op;
}

bool am__device_submit(am_comm *comm, struct am__task *task)
{
    struct am__device_state *state = comm->device_state;
    bool is_message = am__is_message(task->call.kind);
    if (!state->transport || task->status != AM_OK || !is_on_bound_device(comm, &task->call) ||
        am__is_extended_reduction(&task->call, comm->link.rank))
        return false;
    struct am__device_op *op = create_op(comm, task, is_message ? 2 : (size_t)comm->link.size);
    const char *why = op ? state->context.backend->record_stream(
                               state->context.device.index, task->call.stream, &op->desc.events)
                         : "out of memory";
    if (why) {
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "%s", why));
        free(op);
        return false;
    }
    task->device.hand_off = is_message ? hand_off_message : hand_off_collective;
    task->device.op = op;
    task->salt = ON_DEVICES;
    if (!is_message && state->context.mode & AM__CHECKS_LATER && defer_check(comm, task))
        return true;
    if (!is_message)
        state->last_held = comm->engine.started + 1;
    return false;
}

void am__reap_deferred_checks(am_comm *comm)
{
    AM__EACH (node, &comm->device_state->checks) {
        struct check *check = AM__ITEM(node, struct check, op.node);
        if (!check->task.finished)
            return;
        /* Even a failure that would not stick: its call is waiting on the device. */
        if (check->task.status != AM_OK)
            am__task_report(&check->task, &comm->link, am__task_error(&check->task));
        am__list_remove(node);
        comm->device_state->check_count--;
        free(check->task.error);
        free(check);
    }
}

static bool all_checked(const void *subject)
{
    const struct am__node *checks = &((const am_comm *)subject)->device_state->checks;
    return am__list_empty(checks) ||
           AM__ITEM(checks->previous, struct check, op.node)->task.finished;
}

void am__await_deferred_checks(am_comm *comm)
{
    am__progress_until(comm, true, all_checked, comm);
}

void am__finish_device_op(am_comm *comm, struct am__task *task)
{
    const struct am__device_state *state = comm->device_state;
    const struct am__op_desc *desc = &task->device.op->desc;
    bool ran = desc->algorithm; /* if only in part; a message may have been staged after all */
    const char *why = ran ? state->context.backend->wait_for_op(state->context.device.index,
                                                                task->call.stream, desc->events)
                          : NULL;
    if (why && task->status == AM_OK)
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "on rank %d, %s", comm->link.rank, why));
    if ((why = state->context.backend->free_events(desc->events)) && task->status == AM_OK)
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "on rank %d, %s", comm->link.rank, why));
    if (ran && task->status != AM_OK)
        am__task_report(task, &comm->link, am__task_error(task));
    task->device.kernels = desc->kernels;
    free(task->device.op);
    task->device.op = NULL;
}
