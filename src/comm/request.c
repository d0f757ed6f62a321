#include "comm/request.h"

#include <stdlib.h>

#include "comm/callback.h"
#include "comm/cross_progress.h"
#include "comm/device_submit.h"
#include "comm/job_ranks.h"
#include "comm/progress.h"
#include "comm/progress_thread.h"
#include "comm/run.h"
#include "comm/small_calls.h"
#include "comm/trace_hook.h"

enum { MOST_SPARE_REQUESTS = 64, LARGEST_BATCH = 1 << 20 };

void am__mark_request_finished(am_request *request)
{
    request->finished = true;
    if (AM__UNLIKELY(request->waiter)) {
        atomic_store(&request->waiter->woken, true);
        am__doorbell_wake(request->waiter->doorbell);
    }
}

static void count_finished_call(am_request *request)
{
    if (--request->unfinished)
        return;
    if (request->callback || request->released)
        am__schedule_callback(request);
    else
        am__mark_request_finished(request);
}

struct am__task *am__first_unfinished(am_request *request)
{
    for (; request->first_unfinished < request->count; request->first_unfinished++)
        if (!request->calls[request->first_unfinished].task.finished)
            return &request->calls[request->first_unfinished].task;
    return NULL;
}

static am_request *allocate(am_comm *comm, size_t count)
{
    if (count > 1 || !comm->spare_count)
        return malloc(sizeof(am_request) + am__max(count, 1) * sizeof(struct am__posted_call));
    am_request *spare = AM__ITEM(comm->spare_requests.previous, am_request, node);
    am__list_remove(&spare->node);
    comm->spare_count--;
    return spare;
}

void am__free_request(am_request *request)
{
    am_comm *comm = request->comm;
    struct am__task **tested = &comm->deadlines.tested.task;
    if (*tested && (*tested)->request == request)
        *tested = NULL;
    am__list_remove(&request->node);
    if (AM__UNLIKELY(request->error))
        free(request->error);
    if (request->count > 1 || comm->spare_count == MOST_SPARE_REQUESTS) {
        free(request);
    } else {
        am__list_append(&comm->spare_requests, &request->node);
        comm->spare_count++;
    }
}

/* The other ranks would wait for a call that this one cannot even describe to them. */
static am_status refuse_post(am_comm *comm, am_status status)
{
    am__report_failure(&comm->link, status, am__next_collective(&comm->link), "am_post", 0);
    am__record_error(comm, status);
    return status;
}

am_request *am__add_request(am_comm *comm, size_t count)
{
    am_request *request = allocate(comm, count);
    if (!request)
        return NULL;
    *request = (am_request){.comm = comm, .count = count, .unfinished = count, .finished = !count};
    am__list_append(&comm->requests, &request->node);
    for (size_t i = 0; i < count; i++) {
        struct am__task *task = &request->calls[i].task;
        am__task_init(task);
        task->request = request;
        task->on_finish = count_finished_call;
    }
    return request;
}

am_status am__begin_post(am_comm *comm, size_t count, am_request **result)
{
    if (result)
        *result = NULL;
    AM__TRY(am__check_handle(comm));
    if (!result)
        return refuse_post(comm, am__fail(AM_ERR_ARGUMENT, "request is NULL"));
    if (count > LARGEST_BATCH)
        return refuse_post(comm, am__fail(AM_ERR_ARGUMENT, "a batch of %zu calls; %d are allowed",
                                          count, LARGEST_BATCH));
    am__register_poster(comm);
    am__lock(comm);
    if (AM__UNLIKELY(comm->is_closed)) { /* only a callback gets here */
        am__unlock(comm);
        am__record_error(comm, am__fail(AM_ERR_CLOSED, "the communicator is being destroyed"));
        return AM_ERR_CLOSED;
    }
    if ((*result = am__add_request(comm, count)))
        return AM_OK;
    am__unlock(comm);
    return refuse_post(comm, am__fail_memory());
}

/* A short message has gone already, or needs no answer. Looking for it now would only take the
 * slot's cache line from a sender that is about to fill it. */
static bool needs_a_step(const am_request *request)
{
    const struct am__task *task = &request->calls->task;
    return request->count != 1 ||
           !(task->finished ||
             (am__is_unmatched(task) && task->p2p.data.end <= request->comm->link.tuning.eager));
}

void am__end_post(am_request *request)
{
    am_comm *comm = request->comm;
    am_status status = comm->threaded ? am__progress_thread_start(comm) : AM_OK;
    for (size_t i = 0; i < request->count; i++) {
        struct am__task *task = &request->calls[i].task;
        if (AM__UNLIKELY(status != AM_OK) && task->status == AM_OK)
            am__task_set_error(task, status);
        am__submit(comm, task);
        if (task->trace.entered)
            am__trace_post(comm, task);
    }
    if (needs_a_step(request))
        am__progress(comm);
    if (AM__UNLIKELY(comm->device_state))
        am__await_enqueuing(request);
    bool has_callbacks = am__has_callbacks(comm);
    if (comm->threaded)
        am__progress_thread_note_post(comm);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* whoever advances it may sleep */
    if (AM__UNLIKELY(has_callbacks))
        am__run_callbacks_unless_nested(comm);
}

/* An invalid call still takes its turn, so that the other ranks hear of it. */
static void read_call(struct am__posted_call *posted, const am_call *call)
{
    am__task_set_error(&posted->task, am__read_call(call, &posted->task.call));
    const char *label = posted->task.call.label;
    if (label) {
        size_t length = strnlen(label, sizeof posted->label - 1);
        memcpy(posted->label, label, length);
        posted->label[length] = '\0';
        posted->task.call.label = posted->label;
    }
}

am_status am_post(am_comm *comm, const am_call *call, am_request **request)
{
    enum am__fast_outcome outcome = comm && comm->forks == am__forks && request
                                        ? am__post_small_call(comm, call, request)
                                        : AM__NOT_BEGUN;
    if (outcome == AM__SUCCEEDED)
        return AM_OK;
    if (outcome == AM__NOT_BEGUN)
        AM__TRY(am__begin_post(comm, 1, request));
    read_call((*request)->calls, call);
    am__end_post(*request);
    return AM_OK;
}

am_status am_post_batch(am_comm *comm, const am_call *calls, size_t count, am_request **request)
{
    AM__TRY(am__begin_post(comm, count, request));
    struct am__posted_call *posted = (*request)->calls;
    size_t stride = 0, collectives = 0;
    for (size_t i = 0; i < count; i++) {
        read_call(&posted[i], calls ? (const am_call *)((const char *)calls + i * stride) : NULL);
        collectives += !am__is_message(posted[i].task.call.kind);
        /* A struct_size that is refused leaves no kind, and all calls as invalid as the first. */
        if (calls && i == 0 && posted->task.call.kind)
            stride = calls->struct_size;
        if (calls && !calls->struct_size)
            am__task_set_error(
                &posted[i].task,
                am__fail(AM_ERR_ARGUMENT, "a batch needs struct_size to be sizeof(am_call)"));
    }
    for (size_t i = 0; i < count; i++)
        posted[i].task.batch = collectives;
    am__end_post(*request);
    return AM_OK;
}

am_status am_run_batch(am_comm *comm, const am_call *calls, size_t count)
{
    am_request *request;
    AM__TRY(am_post_batch(comm, calls, count, &request));
    return am_wait(request);
}

static void cancel(am_request *request, am_status status)
{
    for (size_t i = request->first_unfinished; i < request->count; i++)
        am__p2p_cancel(&request->comm->p2p, &request->calls[i].task, status);
}

am_status am_cancel(am_request *request)
{
    AM__TRY(am__check_request(request));
    am_comm *comm = request->comm;
    am__lock(comm);
    cancel(request, am__fail(AM_ERR_CANCELLED, "it was cancelled"));
    bool has_callbacks = am__has_callbacks(comm);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* another thread may wait for it */
    if (has_callbacks)
        am__run_callbacks_unless_nested(comm);
    return AM_OK;
}

void am__conclude_request(am_request *request, int64_t blocked)
{
    const struct am__task *awaited = &request->calls->task;
    for (size_t i = 1; i < request->count && blocked; i++)
        awaited = am__matched_later(awaited, &request->calls[i].task);
    for (size_t i = 0; i < request->count && !request->concluded; i++) {
        struct am__task *task = &request->calls[i].task;
        am_status status = am__conclude(request->comm, task, task == awaited ? blocked : 0);
        if (status == AM_OK) {
            am__write_results(task);
        } else if (request->status == AM_OK) {
            am__show_job_ranks(request->comm);
            request->status = status;
            request->error = strdup(am__last_error());
        }
    }
    request->concluded = true;
}

void am__close_requests(am_comm *comm)
{
    comm->is_closed = true;
    /* With none, this thread keeps its error, which may be why the communicator is destroyed. */
    AM__EACH (node, &comm->requests)
        cancel(AM__ITEM(node, am_request, node),
               am__fail(AM_ERR_CLOSED, "its communicator was destroyed"));
}

void am__free_requests(am_comm *comm)
{
    AM__EACH (node, &comm->requests) {
        am_request *request = AM__ITEM(node, am_request, node);
        for (size_t i = 0; i < request->count; i++) {
            struct am__task *task = &request->calls[i].task;
            free(task->device.op);
            task->device.op = NULL;
        }
    }
    if (am__has_callbacks(comm))
        am__run_callbacks(comm);
    AM__EACH (node, &comm->requests) {
        am_request *request = AM__ITEM(node, am_request, node);
        for (size_t i = 0; i < request->count; i++) {
            am__task_release(&request->calls[i].task);
            free(request->calls[i].task.error);
        }
        free(request->error);
        free(request);
    }
    AM__EACH (node, &comm->spare_requests)
        free(AM__ITEM(node, am_request, node));
}
