/* Waiting for requests and testing them: one, all or any. */
#include <math.h>
#include <stdio.h>

#include "comm/callback.h"
#include "comm/cross_progress.h"
#include "comm/last_call.h"
#include "comm/progress.h"
#include "comm/request.h"
#include "comm/run.h"
#include "comm/trace_hook.h"
#include "comm/wait.h"

enum { BRIEF_POLLS = 64 };

static void note_interest(am_request *request)
{
    if (AM__UNLIKELY(request->callback))
        am__hasten_callback(request);
}

/* These ask about a request with the lock, and tell the deadlines in what way it is wanted. */
static bool is_finished_when_awaited(const void *subject)
{
    am_request *request = (am_request *)subject;
    note_interest(request);
    struct am__task *task = request->finished ? NULL : am__first_unfinished(request);
    if (task)
        am__start_deadline(&request->comm->deadlines, task);
    return request->finished;
}

static bool is_finished_when_tested(const void *subject)
{
    am_request *request = (am_request *)subject;
    note_interest(request);
    if (!request->finished)
        am__note_test(&request->comm->deadlines, am__first_unfinished(request));
    return request->finished;
}

static bool ends_plainly(const am_request *request)
{
    const struct am__task *task = &request->calls->task;
    return request->count == 1 && !request->concluded && task->status == AM_OK &&
           !task->device.op && !task->trace.entered;
}

/* Entered with the lock, which it drops. */
static am_status retire(am_request *request, int64_t blocked)
{
    am_comm *comm = request->comm;
    if (AM__LIKELY(ends_plainly(request))) {
        am__write_results(&request->calls->task);
    } else {
        am__unlock(comm);
        am__conclude_request(request, blocked);
        am__lock(comm);
    }
    am_status status = request->status;
    if (status != AM_OK)
        am__set_error("%s", am__request_error(request));
    else if (request->count)
        am__set_last_stats(comm, &request->calls[request->count - 1].task.stats);
    am__free_request(request);
    am__unlock(comm);
    return status == AM_OK ? AM_OK : am__record_error(comm, status);
}

/* Entered with the lock, which it drops. */
static am_status retire_if_finished(am_request *request, int64_t blocked, bool *finished)
{
    *finished = request->finished;
    if (*finished)
        return retire(request, blocked);
    am__unlock(request->comm);
    return AM_OK;
}

static am_status check_question(const am_request *request, bool *finished)
{
    AM__CHECK_ARG(finished, "finished is NULL");
    *finished = false;
    return am__check_request(request);
}

am_status am_test(am_request *request, bool *finished)
{
    AM__TRY(check_question(request, finished));
    am_comm *comm = request->comm;
    am__lock(comm);
    if (!is_finished_when_tested(request)) {
        am__unlock(comm);
        am__progress_briefly(comm, is_finished_when_tested, request);
        am__lock(comm);
    }
    return retire_if_finished(request, 0, finished);
}

struct bounded_wait {
    const am_request *request;
    int64_t end;
};

static bool is_finished_or_late(const void *subject)
{
    const struct bounded_wait *wait = subject;
    return is_finished_when_tested(wait->request) || am__now() >= wait->end;
}

am_status am_wait_for(am_request *request, double seconds, bool *finished)
{
    AM__TRY(check_question(request, finished));
    AM__CHECK_ARG(!isnan(seconds), "seconds is not a number");
    int64_t blocked = am__trace_now(request->comm);
    am__lock(request->comm);
    request->blocked = blocked;
    if (!is_finished_when_tested(request))
        am__wait_until(request->comm, is_finished_or_late,
                       &(struct bounded_wait){request, am__now() + am__duration(seconds)});
    request->blocked = 0;
    return retire_if_finished(request, blocked, finished);
}

/* With the lock. A message from this host often comes sooner than the wait loop could start. */
static void poll_briefly(am_request *request)
{
    am_comm *comm = request->comm;
    if (comm->threaded || comm->link.remote || !am__spins(comm) || am__needs_cross_progress(comm))
        return;
    bool moved = false;
    for (int polls = BRIEF_POLLS; polls && !request->finished && !am__has_callbacks(comm);
         polls--) {
        if (am__progress(comm))
            moved = true;
        else
            am__pause();
    }
    if (moved) /* another thread that has posted here may sleep */
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
}

am_status am_wait(am_request *request)
{
    AM__TRY(am__check_request(request));
    if (!am__is_contended(request->comm) && request->finished && ends_plainly(request)) {
        am__write_results(&request->calls->task);
        am__set_last_stats(request->comm, &request->calls->task.stats);
        am__free_request(request);
        return AM_OK;
    }
    int64_t blocked = am__trace_now(request->comm);
    am__lock(request->comm);
    if (AM__UNLIKELY(request->callback) && am__check_not_in_callback(request) != AM_OK) {
        am__unlock(request->comm);
        return am__record_error(request->comm, AM_ERR_ARGUMENT);
    }
    request->blocked = blocked;
    if (!request->finished) {
        poll_briefly(request);
        if (!request->finished || am__has_callbacks(request->comm))
            am__wait_until(request->comm, is_finished_when_awaited, request);
    }
    return retire(request, blocked);
}

am_status am_wait_all(am_request *const *requests, size_t count)
{
    if (count && !requests)
        return am__fail(AM_ERR_ARGUMENT, "requests is NULL");
    const am_comm *latest = NULL;
    for (size_t i = 0; i < count; i++) {
        if (requests[i] && requests[i]->comm != latest && am__check_request(requests[i]) == AM_OK)
            am__register_poster(requests[i]->comm);
        latest = requests[i] ? requests[i]->comm : latest;
    }

    am_status first = AM_OK;
    am_comm *failed = NULL;
    char message[AM__ERROR_BYTES];
    for (size_t i = 0; i < count; i++) {
        am_comm *comm = requests[i] ? requests[i]->comm : NULL;
        am_status status = comm ? am_wait(requests[i]) : AM_OK;
        if (status != AM_OK && first == AM_OK) {
            first = status;
            failed = comm;
            snprintf(message, sizeof message, "%s", am__last_error());
        }
    }
    if (first == AM_OK)
        return AM_OK;
    am__set_error("%s", message);
    return failed->forks == am__forks ? am__record_error(failed, first) : first;
}

struct any_wait {
    struct am__any_waiter waiter;
    am_request *first; /* whose communicator the thread waits on */
    bool has_deadline; /* some request has, so that the wait needs none */
};

/* Each of a batch's calls may be the last to finish. */
static bool has_deadline(am_request *request)
{
    if (!am__first_unfinished(request))
        return false;
    for (size_t i = request->first_unfinished; i < request->count; i++)
        if (!request->calls[i].task.finished && am__lacks_deadline(&request->calls[i].task))
            return false;
    return true;
}

/* Gives each request the waiter, or NULL, and returns the place of the first that has finished. */
static size_t set_waiter(am_request **requests, size_t count, struct any_wait *wait)
{
    size_t found = count;
    am_comm *locked = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!requests[i])
            continue;
        if (requests[i]->comm != locked) {
            if (locked)
                am__unlock(locked);
            locked = requests[i]->comm;
            am__register_poster(locked);
            am__lock(locked);
        }
        if (wait && has_deadline(requests[i]))
            wait->has_deadline = true;
        note_interest(requests[i]);
        requests[i]->waiter = wait ? &wait->waiter : NULL;
        found = requests[i]->finished && found == count ? i : found;
    }
    if (locked)
        am__unlock(locked);
    return found;
}

static bool any_is_finished(const void *subject)
{
    const struct any_wait *wait = subject;
    return (!wait->has_deadline && is_finished_when_tested(wait->first)) ||
           atomic_load(&wait->waiter.woken);
}

static am_status take_any(am_request **requests, size_t count, size_t *index, bool blocks)
{
    AM__CHECK_ARG(index, "index is NULL");
    *index = count;
    AM__CHECK_ARG(requests || !count, "requests is NULL");
    struct any_wait wait = {0};
    for (size_t i = count; i--;) {
        AM__TRY(requests[i] ? am__check_request(requests[i]) : AM_OK);
        AM__TRY(requests[i] && blocks ? am__check_not_in_callback(requests[i]) : AM_OK);
        wait.first = requests[i] ? requests[i] : wait.first;
    }
    if (!wait.first)
        return AM_OK;
    am_comm *comm = wait.first->comm;
    atomic_init(&wait.waiter.blocked, blocks ? am__trace_now(comm) : 0);
    wait.waiter.doorbell = &comm->link.doorbells[comm->link.rank];
    if (set_waiter(requests, count, &wait) == count) {
        am__lock(comm);
        if (!any_is_finished(&wait) && blocks)
            am__wait_until(comm, any_is_finished, &wait);
        am__unlock(comm);
        if (!blocks)
            am__progress_briefly(comm, any_is_finished, &wait);
    }
    if ((*index = set_waiter(requests, count, NULL)) == count)
        return AM_OK;
    am_request *request = requests[*index];
    requests[*index] = NULL;
    am__lock(request->comm);
    return retire(request, atomic_load(&wait.waiter.blocked));
}

am_status am_wait_any(am_request **requests, size_t count, size_t *index)
{
    return take_any(requests, count, index, true);
}

am_status am_test_any(am_request **requests, size_t count, size_t *index)
{
    return take_any(requests, count, index, false);
}
