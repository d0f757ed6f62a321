/* The calls of a bound communicator. */
#include "comm/device_submit.h"

#include <stdio.h>
#include <stdlib.h>

#include "allmesh/collectives.h"
#include "coll/algo/algorithms.h"
#include "comm/wait.h"

enum { MOST_CHECKS = 64, ON_DEVICES = 0xDE71CE };

/* It outlives its call, so it holds copies of all that the call points to. */
struct check {
    struct am__task task;
    struct am__device_op device_op;
    char label[AM__CALL_NAME_BYTES];
    struct {
        size_t counts[AM__MOST_MEMBERS];
        uint32_t weights[AM__MOST_MEMBERS];
    } splits[2];
};

static bool lies_on(const am_tensor *tensor, am_device device)
{
    return tensor->device.kind == device.kind && tensor->device.index == device.index;
}

/* All tensors that the call uses must be there, and at least one; but an empty one is anywhere. */
static bool is_for(const am_comm *comm, const am_call *call)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool is_root = call->root == comm->link.rank, found = false;
    const am_tensor *used[] = {
        call->kind != AM_RECV && (is_root || !traits->from_root) ? &call->in : NULL,
        call->kind != AM_SEND && (is_root || !traits->to_root) ? &call->out : NULL};
    for (int i = 0; i < 2 && call->kind != AM_BARRIER; i++) {
        if (used[i] && lies_on(used[i], comm->binding->device))
            found = true;
        else if (used[i] && used[i]->dtype && am_tensor_bytes(used[i]))
            return false;
    }
    return found && !(am__is_message(call->kind) && call->peer == comm->link.rank);
}

static void hand_off_collective(struct am__device_op *device_op)
{
    am__lane_add(((am_comm *)device_op->owner)->binding->all, device_op);
}

static void hand_off_message(struct am__device_op *device_op)
{
    am_comm *comm = device_op->owner;
    struct am__task *task = device_op->task;
    int peer = task->stats.peer, rank = comm->link.rank;
    bool sends = task->call.kind == AM_SEND;
    struct am__device_lane **lane = &comm->binding->pairs[2 * peer + !sends];
    struct am__lane_ends ends = {false, sends ? rank : peer, sends ? peer : rank};
    am_status status = *lane ? AM_OK : am__lane_start(comm, ends, lane);
    if (status == AM_OK) {
        am__describe_message_op(device_op);
        am__lane_add(*lane, device_op);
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

/* Not if it needs the others' counts or factors, nor past a call that still waits for its check. */
static bool go_ahead(am_comm *comm, struct am__task *task)
{
    struct am__binding *binding = comm->binding;
    const struct am__engine *all = &comm->engine;
    const struct am__task *first =
        am__list_empty(&all->queue) ? NULL : AM__ITEM(all->queue.next, struct am__task, queued);
    am__reap_checks(comm);
    if (binding->check_count >= MOST_CHECKS ||
        (first && first->stats.number <= binding->last_held) ||
        am__has_failed(&comm->link, AM__ANY_CALL) ||
        am__check_args(&binding->args, task) != AM_OK || binding->args.ragged ||
        binding->args.op == AM_SCALED_SUM)
        return false;
    struct check *check = malloc(sizeof *check);
    if (!check)
        return false;
    am__task_init(&check->task);
    check->task.call = task->call;
    check->task.stats = task->stats;
    check->task.salt = task->salt;
    check->task.device.op = &check->device_op;
    check->device_op = (struct am__device_op){.task = &check->task};
    copy_arrays(check, (size_t)comm->link.size);
    am__list_append(&binding->checks, &check->device_op.node);
    binding->check_count++;
    am__list_append(&comm->unfinished, &check->task.unfinished);
    am__engine_submit(&comm->engine, &check->task);

    task->stats.number = check->task.stats.number;
    am__task_posted(task);
    am__task_matched(task);
    am__describe_collective_op(task->device.op, &binding->args);
    hand_off_collective(task->device.op);
    return true;
}

bool am__claim(am_comm *comm, struct am__task *task)
{
    struct am__binding *binding = comm->binding;
    bool is_message = am__is_message(task->call.kind);
    if (!binding->transport || task->status != AM_OK || !is_for(comm, &task->call))
        return false;
    struct am__device_op *device_op = am__device_op_create(task, is_message ? 2 : comm->link.size);
    const char *why = device_op ? binding->backend->mark(binding->device.index, task->call.stream,
                                                         &device_op->job.mark)
                                : "out of memory";
    if (why) {
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "%s", why));
        free(device_op);
        return false;
    }
    device_op->owner = comm;
    task->device.hand_off = is_message ? hand_off_message : hand_off_collective;
    task->device.op = device_op;
    task->salt = ON_DEVICES;
    if (!is_message && binding->mode & AM__CHECKS_LATER && go_ahead(comm, task))
        return true;
    if (!is_message)
        binding->last_held = comm->engine.started + 1;
    return false;
}

void am__reap_checks(am_comm *comm)
{
    AM__EACH (node, &comm->binding->checks) {
        struct check *check = AM__ITEM(node, struct check, device_op.node);
        if (!check->task.finished)
            return;
        /* Even a failure that would not stick: its call is waiting on the device. */
        if (check->task.status != AM_OK)
            am__task_report(&check->task, &comm->link, am__task_error(&check->task));
        am__list_remove(node);
        comm->binding->check_count--;
        free(check->task.error);
        free(check);
    }
}

static bool all_checked(const void *subject)
{
    const struct am__node *checks = &((const am_comm *)subject)->binding->checks;
    return am__list_empty(checks) ||
           AM__ITEM(checks->previous, struct check, device_op.node)->task.finished;
}

void am__await_checks(am_comm *comm)
{
    am__progress_until(comm, true, all_checked, comm);
}

void am__finish_device_op(am_comm *comm, struct am__task *task)
{
    const struct am__binding *binding = comm->binding;
    const struct am__device_job *job = &task->device.op->job;
    bool ran = job->algorithm; /* if only in part; a message may have been staged after all */
    const char *why =
        ran ? binding->backend->join(binding->device.index, task->call.stream, job->mark) : NULL;
    if (why && task->status == AM_OK)
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "on rank %d, %s", comm->link.rank, why));
    if ((why = binding->backend->unmark(job->mark)) && task->status == AM_OK)
        am__task_set_error(task, am__fail(AM_ERR_DEVICE, "on rank %d, %s", comm->link.rank, why));
    if (ran && task->status != AM_OK)
        am__task_report(task, &comm->link, am__task_error(task));
    task->device.kernels = job->kernels;
    free(task->device.op);
    task->device.op = NULL;
}
