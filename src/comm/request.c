/* The general call: run, or posted and then tested or waited for. */
#include "comm/request.h"

#include <math.h>
#include <stdlib.h>

#include "comm/cross_progress.h"
#include "comm/device_submit.h"
#include "comm/last_call.h"
#include "comm/progress.h"
#include "comm/progress_thread.h"
#include "comm/trace_hook.h"
#include "comm/wait.h"
#include "util/sized.h"

static bool is_finished(const void *task)
{
    return ((const struct am__task *)task)->finished;
}

am_status am__read_call(const am_call *given, am_call *call)
{
    AM__TRY(am__read_sized(call, sizeof *call, AM__SIZE_THROUGH(am_call, stats), given, "am_call"));
    AM__CHECK_ARG(given, "the call is NULL");
    if (!isnan(call->timeout))
        return call->refusal ? am__fail(AM_ERR_ARGUMENT, "%s", call->refusal) : AM_OK;
    call->timeout = 0;
    return am__fail(AM_ERR_ARGUMENT, "timeout is not a number");
}

/* An invalid call still takes its turn, so that the other ranks hear of it. */
static void read_call(struct am__task *task, const am_call *call)
{
    am__task_init(task);
    am__task_set_error(task, am__read_call(call, &task->call));
}

/* These two need the right to touch the communicator. */
static void set_stats(am_comm *comm, const am_stats *stats, am_stats *result)
{
    am__set_last_stats(comm, stats);
    if (result)
        am__write_sized(result, stats, sizeof *stats, AM__SIZE_THROUGH(am_stats, zero_copy));
}

static void record_success(am_comm *comm, const struct am__task *task)
{
    if (task->status == AM_OK && !task->purpose)
        set_stats(comm, &task->stats, task->call.stats);
}

void am__record_stats(am_comm *comm, const am_stats *stats, am_stats *result)
{
    am__lock(comm);
    set_stats(comm, stats, result);
    am__unlock(comm);
}

/* `blocked` is when the caller began to wait for it, if tracing was on then. */
static am_status deliver_result(am_comm *comm, struct am__task *task, int64_t blocked)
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
    return am__record_error(comm, am__fail(task->status, "%s: %s", title, am__last_error()));
}

/* These two are entered and left with the lock. */
static void wait_until(am_comm *comm, bool (*over)(const void *), const void *subject)
{
    comm->progress.waiters++;
    am__unlock(comm);
    am__progress_until(comm, true, over, subject);
    am__lock(comm);
    comm->progress.waiters--;
    am__progress_thread_wake(comm);
}

static void await(am_comm *comm, struct am__task *task)
{
    if (!task->finished)
        wait_until(comm, is_finished, task);
}

am_status am__run(am_comm *comm, struct am__task *task)
{
    if (am__is_contended(comm)) {
        am__lock(comm);
        am__submit(comm, task);
        await(comm, task);
        record_success(comm, task);
        am__unlock(comm);
    } else {
        am__submit(comm, task);
        am__progress_until(comm, false, is_finished, task);
        record_success(comm, task);
    }
    if (am__needs_cross_progress(comm)) /* a run of calls that never stall must not starve those */
        am__cross_progress(comm, am__now(), NULL);
    return deliver_result(comm, task, task->trace.entered);
}

am_status am__run_all(am_comm *comm, struct am__task *tasks, int count)
{
    am_status first = AM_OK;
    am__lock(comm);
    for (int i = 0; i < count; i++)
        am__submit(comm, &tasks[i]);
    for (int i = 0; i < count; i++)
        await(comm, &tasks[i]);
    am__unlock(comm);
    while (count--) /* last to first, which leaves the first failure's message */
        if (deliver_result(comm, &tasks[count], count ? 0 : tasks->trace.entered) != AM_OK)
            first = tasks[count].status;
    return first;
}

am_status am_run(am_comm *comm, const am_call *call)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    read_call(&task, call);
    return am__run(comm, &task);
}

static am_request *new_request(am_comm *comm, const am_call *call)
{
    am_request *request = malloc(sizeof *request + AM__CALL_NAME_BYTES);
    if (!request)
        return NULL;
    request->comm = comm;
    read_call(&request->task, call);
    const char *label = request->task.call.label;
    if (label) {
        size_t length = strnlen(label, AM__CALL_NAME_BYTES - 1);
        memcpy(request->label, label, length);
        request->label[length] = '\0';
        request->task.call.label = request->label;
    }
    return request;
}

/* The other ranks would wait for a call that this one cannot even describe to them. */
static am_status refuse_post(am_comm *comm, am_status status)
{
    am__report_failure(&comm->link, status, am__next_collective(&comm->link), "am_post", 0);
    return am__record_error(comm, status);
}

am_status am_post(am_comm *comm, const am_call *call, am_request **result)
{
    if (result)
        *result = NULL;
    AM__TRY(am__check_handle(comm));
    if (!result)
        return refuse_post(comm, am__fail(AM_ERR_ARGUMENT, "request is NULL"));
    am_request *request = new_request(comm, call);
    if (!request)
        return refuse_post(comm, am__fail_memory());

    am__register_poster(comm);
    am__lock(comm);
    am_status status = am__progress_thread_start(comm);
    if (request->task.status == AM_OK)
        am__task_set_error(&request->task, status);
    am__list_append(&comm->requests, &request->node);
    am__submit(comm, &request->task);
    if (request->task.trace.entered)
        am__trace_post(comm, &request->task);
    am__progress(comm);
    am__progress_thread_wake(comm);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* whoever advances it may sleep */
    *result = request;
    return AM_OK;
}

static am_status check_request(const am_request *request)
{
    return request ? am__check_handle(request->comm)
                   : am__fail(AM_ERR_ARGUMENT, "the request is NULL");
}

/* Entered with the lock, which it drops. */
static am_status retire(am_request *request, int64_t blocked)
{
    am_comm *comm = request->comm;
    record_success(comm, &request->task);
    am__list_remove(&request->node);
    am__unlock(comm);
    am_status status = deliver_result(comm, &request->task, blocked);
    free(request);
    return status;
}

/* Entered with the lock, which it drops. */
static am_status retire_if_finished(am_request *request, int64_t blocked, bool *finished)
{
    *finished = request->task.finished;
    if (*finished)
        return retire(request, blocked);
    am__unlock(request->comm);
    return AM_OK;
}

static am_status check_question(const am_request *request, bool *finished)
{
    AM__CHECK_ARG(finished, "finished is NULL");
    *finished = false;
    return check_request(request);
}

am_status am_test(am_request *request, bool *finished)
{
    AM__TRY(check_question(request, finished));
    am__progress_briefly(request->comm, is_finished, &request->task);
    am__lock(request->comm);
    return retire_if_finished(request, 0, finished);
}

struct bounded_wait {
    const struct am__task *task;
    int64_t end;
};

static bool is_finished_or_late(const void *subject)
{
    const struct bounded_wait *wait = subject;
    return wait->task->finished || am__now() >= wait->end;
}

am_status am_wait_for(am_request *request, double seconds, bool *finished)
{
    AM__TRY(check_question(request, finished));
    AM__CHECK_ARG(!isnan(seconds), "seconds is not a number");
    int64_t blocked = am__trace_now(request->comm);
    am__lock(request->comm);
    if (!request->task.finished)
        wait_until(request->comm, is_finished_or_late,
                   &(struct bounded_wait){&request->task, am__now() + am__duration(seconds)});
    return retire_if_finished(request, blocked, finished);
}

am_status am_wait(am_request *request)
{
    AM__TRY(check_request(request));
    int64_t blocked = am__trace_now(request->comm);
    am__lock(request->comm);
    await(request->comm, &request->task);
    return retire(request, blocked);
}

am_status am_wait_all(am_request *const *requests, size_t count)
{
    if (count && !requests)
        return am__fail(AM_ERR_ARGUMENT, "requests is NULL");
    for (size_t i = 0; i < count; i++)
        if (requests[i] && check_request(requests[i]) == AM_OK)
            am__register_poster(requests[i]->comm);

    am_status first = AM_OK;
    am_comm *failed = NULL;
    struct am__text message = {0};
    for (size_t i = 0; i < count; i++) {
        am_comm *comm = requests[i] ? requests[i]->comm : NULL;
        am_status status = comm ? am_wait(requests[i]) : AM_OK;
        if (status != AM_OK && first == AM_OK) {
            first = status;
            failed = comm;
            am__append(&message, "%s", am__last_error());
        }
    }
    if (first == AM_OK)
        return AM_OK;
    am__set_error("%s", message.chars);
    return failed->forks == am__forks ? am__record_error(failed, first) : first;
}
