#include "comm/run.h"

#include <math.h>
#include <stdlib.h>

#include "comm/cross_progress.h"
#include "comm/device_submit.h"
#include "comm/last_call.h"
#include "comm/progress.h"
#include "comm/small_calls.h"
#include "comm/trace_hook.h"
#include "comm/wait.h"
#include "util/sized.h"

am_status am__read_call(const am_call *given, am_call *call)
{
    AM__TRY(am__read_sized(call, sizeof *call, AM__SIZE_THROUGH(am_call, stats), given, "am_call"));
    AM__CHECK_ARG(given, "the call is NULL");
    if (!isnan(call->timeout))
        return call->refusal ? am__fail(AM_ERR_ARGUMENT, "%s", call->refusal) : AM_OK;
    call->timeout = 0;
    return am__fail(AM_ERR_ARGUMENT, "timeout is not a number");
}

static void write_stats(am_stats *result, const am_stats *stats)
{
    if (result)
        am__write_sized(result, stats, sizeof *stats, AM__SIZE_THROUGH(am_stats, zero_copy));
}

void am__write_results(const struct am__task *task)
{
    const am_call *call = &task->call;
    write_stats(call->stats, &task->stats);
    if (call->envelope && am__is_message(call->kind))
        *call->envelope = (am_envelope){task->stats.peer, call->tag, task->p2p.count,
                                        call->kind == AM_SEND ? call->in.dtype : call->out.dtype};
}

/* Needs the right to touch the communicator. */
static void record_success(am_comm *comm, const struct am__task *task)
{
    if (task->status == AM_OK && !task->purpose) {
        am__set_last_stats(comm, &task->stats);
        am__write_results(task);
    }
}

void am__record_stats(am_comm *comm, const am_stats *stats, am_stats *result)
{
    am__lock(comm);
    am__set_last_stats(comm, stats);
    write_stats(result, stats);
    am__unlock(comm);
}

am_status am__conclude(am_comm *comm, struct am__task *task, int64_t blocked)
{
    if (AM__UNLIKELY(task->device.op))
        am__finish_device_op(comm, task);
    if (task->trace.entered)
        am__trace_end(comm, task, blocked);
    if (task->status == AM_OK)
        return AM_OK;
    char title[AM__CALL_NAME_BYTES];
    am__task_title(task, title);
    am__task_error(task);
    free(task->error);
    task->error = NULL;
    return am__fail(task->status, "%s: %s", title, am__last_error());
}

am_status am__run(am_comm *comm, struct am__task *task)
{
    /* The callback of a request elsewhere may make a call here, and must find this one. */
    bool posts_elsewhere = am__needs_cross_progress(comm), contended = am__is_contended(comm);
    if (contended || posts_elsewhere) {
        if (!(contended && task->header_posted))
            am__lock(comm);
        task->device.blocks = true; /* a bound communicator is always contended */
        am__submit(comm, task);
        if (!task->finished)
            am__wait_until(comm, am__has_finished, task);
        if (AM__UNLIKELY(task->device.op))
            am__enqueue_blocking_call(comm, task);
        record_success(comm, task);
        am__unlock(comm);
    } else {
        am__submit(comm, task);
        if (!task->finished)
            am__progress_until(comm, false, am__has_finished, task);
        record_success(comm, task);
    }
    if (posts_elsewhere) /* a run of calls that never stall must not starve those */
        am__cross_progress(comm, am__now(), NULL);
    return am__record_error(comm, am__conclude(comm, task, task->trace.entered));
}

am_status am__run_all(am_comm *comm, struct am__task *tasks, int count)
{
    am_status first = AM_OK;
    am__lock(comm);
    for (int i = 0; i < count; i++)
        am__submit(comm, &tasks[i]);
    for (int i = 0; i < count; i++) {
        if (!tasks[i].finished)
            am__wait_until(comm, am__has_finished, &tasks[i]);
        record_success(comm, &tasks[i]);
    }
    am__unlock(comm);
    if (am__needs_cross_progress(comm)) /* as in am__run */
        am__cross_progress(comm, am__now(), NULL);
    const struct am__task *awaited = tasks;
    for (int i = 1; i < count; i++)
        awaited = am__matched_later(awaited, &tasks[i]);
    while (count--) { /* last to first, which leaves the first failure's message */
        am_status status = am__conclude(comm, &tasks[count],
                                        &tasks[count] == awaited ? awaited->trace.entered : 0);
        first = am__record_error(comm, status) != AM_OK ? status : first;
    }
    return first;
}

am_status am_run(am_comm *comm, const am_call *call)
{
    AM__TRY(am__check_handle(comm));
    enum am__fast_outcome outcome = am__run_small(comm, call);
    if (outcome == AM__SUCCEEDED)
        return AM_OK;
    struct am__task task;
    am__task_init(&task);
    task.header_posted = outcome == AM__HEADER_POSTED;
    /* An invalid call still takes its turn, so that the other ranks hear of it. */
    am__task_set_error(&task, am__read_call(call, &task.call));
    return am__run(comm, &task);
}
