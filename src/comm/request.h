/* A request is the tasks of one posted call or batch. request.c makes and frees them,
 * request_wait.c has the ways to wait for them, and callback.c ends those that are released or have
 * a callback. All but `comm` and `count` is under the communicator's lock. */
#pragma once

#include "comm/comm.h"

/* Of a thread that waits for any of several requests. */
struct am__any_waiter {
    _Atomic bool woken;
    am__doorbell *doorbell;
    _Atomic int64_t blocked; /* for a trace; the first request to be concluded takes it */
};

struct am_request {
    am_comm *comm;
    struct am__node node;     /* among the communicator's requests, or its spare ones */
    struct am__node due;      /* among those whose callbacks are due */
    size_t count, unfinished; /* of its calls */
    size_t first_unfinished;  /* all calls before it have finished */
    bool finished;            /* its callback too, so that a wait may report it */
    bool released, concluded;
    bool is_urgent; /* a callback has tested it or waited for it */
    am_callback *callback;
    void *context;
    struct am__any_waiter *waiter;
    int64_t blocked;  /* for a trace: since when a thread has waited for it alone, or 0 */
    am_status status; /* once concluded */
    char *error;      /* on the heap, or NULL */
    struct am__posted_call {
        struct am__task task;
        char label[AM__CALL_NAME_BYTES];
    } calls[];
};

/* Needs the right to touch the communicator. NULL if memory is short. */
am_request *am__add_request(am_comm *comm, size_t count);

/* For a request of one call that a fast path has made. This is all that a wait reads of the call.
 */
static inline void am__finish_unsubmitted(am_request *request, am_kind kind, am_stats *stats)
{
    struct am__task *task = &request->calls->task;
    task->call.kind = kind;
    task->call.stats = stats;
    task->call.envelope = NULL;
    task->finished = request->finished = true;
    request->unfinished = 0;
}

/* Posting, in two halves. If the first succeeds it holds the lock, and the caller fills in the call
 * of each task. The second submits them, and drops the lock. */
am_status am__begin_post(am_comm *comm, size_t count, am_request **result);
void am__end_post(am_request *request);

static inline am_status am__check_request(const am_request *request)
{
    return request ? am__check_handle(request->comm)
                   : am__fail(AM_ERR_ARGUMENT, "the request is NULL");
}

/* With the lock. The first gives NULL if there is none. */
struct am__task *am__first_unfinished(am_request *request);
void am__mark_request_finished(am_request *request);
void am__free_request(am_request *request);

/* Without the lock: am__conclude for each call, unless that has been done. Sets `status`. */
void am__conclude_request(am_request *request, int64_t blocked);

static inline const char *am__request_error(const am_request *request)
{
    return request->error ? request->error : am_status_text(request->status);
}

/* At a destroy, in this order. Between the two, the communicator is unbound. */
void am__close_requests(am_comm *comm);
void am__free_requests(am_comm *comm);
