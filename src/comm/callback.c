#include "comm/callback.h"

#include "comm/cross_progress.h"
#include "comm/progress_thread.h"
#include "comm/request.h"
#include "comm/wait.h"
#include "os/thread.h"

/* A call in a callback runs further callbacks, as it may depend on them. That takes stack. */
enum { DEEPEST_NESTING = 16 };

void am__schedule_callback(am_request *request)
{
    struct am__node *callbacks = &request->comm->callbacks;
    request->finished = false;
    am__list_append(request->is_urgent ? callbacks->next : callbacks, &request->due);
    /* A caller runs the callbacks that it makes due, but the enqueuing thread runs none. */
    if (request->comm->device_state || !request->comm->progress.naps)
        am__progress_thread_wake(request->comm);
}

/* How many of the communicator's callbacks this thread is in. */
static int nesting(const am_comm *comm)
{
    int count = 0;
    for (const struct am__callback_frame *frame = am__innermost_callbacks(); frame;
         frame = frame->outer)
        count += frame->comm == comm && frame->runs_callbacks;
    return count;
}

void am__hasten_callback(am_request *request)
{
    if (request->finished || request->is_urgent || !am__innermost_callbacks())
        return;
    request->is_urgent = true;
    if (!request->unfinished && !am__list_empty(&request->due)) {
        am__list_remove(&request->due);
        am__schedule_callback(request);
    }
}

static bool may_run_next(const am_comm *comm, int depth)
{
    return am__has_callbacks(comm) &&
           (depth < DEEPEST_NESTING || AM__ITEM(comm->callbacks.next, am_request, due)->is_urgent);
}

bool am__may_run_callbacks(const am_comm *comm)
{
    return may_run_next(comm, nesting(comm));
}

/* A receive that nothing has matched may well outlast its sender. */
static bool has_failed_unseen(const am_request *request)
{
    for (size_t i = 0; i < request->count && !request->callback; i++) {
        const struct am__task *task = &request->calls[i].task;
        if (task->status != AM_OK && !am__is_unmatched(task))
            return true;
    }
    return false;
}

/* With the lock, for a request that is concluded. */
static void discard(am_request *request)
{
    if (has_failed_unseen(request))
        am__report_now(&request->comm->link,
                       am__fail(request->status, "rank %d's released %s", request->comm->link.rank,
                                am__request_error(request)));
    am__free_request(request);
}

void am__run_callbacks(am_comm *comm)
{
    struct am__callback_frame frame;
    int depth = nesting(comm);
    am__enter_callbacks(comm, true, &frame);
    am__lock(comm);
    while (may_run_next(comm, depth)) {
        am_request *request = AM__ITEM(comm->callbacks.next, am_request, due);
        am_callback *callback = request->callback;
        frame.request = request;
        int64_t blocked =
            request->waiter ? atomic_exchange(&request->waiter->blocked, 0) : request->blocked;
        am__list_remove(&request->due);
        comm->callback_runners++;
        am__unlock(comm);
        am__conclude_request(request, blocked);
        if (callback)
            callback(request->context, request->status,
                     request->status == AM_OK ? "" : am__request_error(request));
        am__lock(comm);
        comm->callback_runners--;
        if (request->released)
            discard(request);
        else
            am__mark_request_finished(request);
        /* Under the lock, as a destroy may follow as soon as that is dropped. */
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
    }
    am__unlock(comm);
    am__leave_callbacks(&frame);
}

void am__run_callbacks_unless_nested(am_comm *comm)
{
    if (!nesting(comm))
        am__run_callbacks(comm);
}

/* Entered with the lock, which it drops. The request has just been released or got its callback. */
static void end_if_finished(am_request *request)
{
    am_comm *comm = request->comm;
    bool finished = request->finished;
    if (finished) {
        request->finished = false;
        am__list_append(&comm->callbacks, &request->due);
    }
    if (finished && nesting(comm)) {
        am__progress_thread_wake(comm);
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* if that sleeps on it */
    }
    am__unlock(comm);
    if (finished)
        am__run_callbacks_unless_nested(comm);
}

am_status am_on_finish(am_request *request, am_callback *callback, void *context)
{
    AM__TRY(am__check_request(request));
    AM__CHECK_ARG(callback, "callback is NULL");
    am__lock(request->comm);
    if (request->callback) {
        am__unlock(request->comm);
        return am__fail(AM_ERR_ARGUMENT, "the request has a callback already");
    }
    request->callback = callback;
    request->context = context;
    end_if_finished(request);
    return AM_OK;
}

void am_request_release(am_request *request)
{
    if (!request || request->comm->forks != am__forks)
        return;
    am_comm *comm = request->comm;
    am__lock(comm);
    request->released = true;
    if (request->finished && request->concluded) {
        discard(request);
        am__unlock(comm);
    } else {
        end_if_finished(request);
    }
}

am_status am__check_not_in_callback(const am_request *request)
{
    for (const struct am__callback_frame *frame = am__innermost_callbacks(); frame;
         frame = frame->outer)
        AM__CHECK_ARG(frame->request != request,
                      "a request cannot be waited for while its callback runs on this thread");
    return AM_OK;
}

bool am__is_in_callback_of(const am_comm *comm)
{
    const struct am__callback_frame *frame = am__innermost_callbacks();
    while (frame && frame->comm != comm)
        frame = frame->outer;
    return frame;
}

static bool none_is_relied_on(const void *subject)
{
    am_comm *comm = (am_comm *)subject;
    if (am__has_callbacks(comm) || comm->callback_runners) /* which may release more */
        return false;
    AM__EACH (node, &comm->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        if (task->request && task->request->released && !am__is_unmatched(task)) {
            am__start_deadline(&comm->deadlines, task);
            return false;
        }
    }
    return true;
}

void am__await_released(am_comm *comm)
{
    am__lock(comm);
    while (!none_is_relied_on(comm))
        am__wait_until(comm, none_is_relied_on, comm);
    am__close_requests(comm); /* before a progress thread can match another receive */
    am__unlock(comm);
}

void am__await_callbacks(am_comm *comm)
{
    for (bool running = true; running;) {
        am__lock(comm);
        running = comm->callback_runners;
        am__unlock(comm);
        if (running)
            am__yield();
    }
}
