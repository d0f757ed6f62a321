#include "device/worker.h"

#include <stdlib.h>

#include "fault/detector.h"
#include "os/thread.h"

#define QUERY_INTERVAL (2 * AM__MILLISECOND)
#define LIVENESS_INTERVAL (100 * AM__MILLISECOND)
#define SHORT_TIMEOUT_SECONDS 1.0

struct am__device_worker {
    const struct am__device_context *context;
    struct am__device_ranks ranks;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct am__node ops;
    bool opened, open_failed, drained, stopping;
    const char *transport;

    /* For its own thread. */
    struct am__device_config config;
    void *device_comm;
    bool aborted, idle;
    int64_t timeout, moved, next_liveness_check, next_query;
    am_status callback_status; /* of the latest all_to_all or check_abort */
};

static const char *all_to_all(void *subject, const void *in, void *out, size_t bytes,
                              bool short_timeout)
{
    struct am__device_worker *worker = subject;
    struct am__device_ranks ranks = worker->ranks;
    size_t own = (size_t)worker->config.rank, count = (size_t)worker->config.size * bytes;
    am_call call = {.kind = AM_ALL_TO_ALL,
                    .in = am_vector(in, count, AM_U8),
                    .out = am_vector(out, count, AM_U8),
                    .timeout =
                        short_timeout ? SHORT_TIMEOUT_SECONDS : (double)worker->timeout / 1e9,
                    .label = "between devices"};
    if (!ranks.all) {
        call.kind = AM_SEND;
        call.peer = own ? ranks.sender : ranks.receiver;
        call.tag = ranks.sender < ranks.receiver;
        memcpy((char *)out + own * bytes, (const char *)in + own * bytes, bytes);
        call.in = am_vector((const char *)in + !own * bytes, bytes, AM_U8);
        call.out = am_vector((char *)out + !own * bytes, bytes, AM_U8);
    }
    worker->callback_status = worker->context->run_control_call(worker->context->comm, &call);
    worker->moved = worker->opened ? am__now() : worker->moved; /* opening has one deadline */
    return worker->callback_status == AM_OK ? NULL : am__last_error();
}

static const char *check_abort(void *subject)
{
    struct am__device_worker *worker = subject;
    const struct am__device_context *context = worker->context;
    int64_t now = am__now();
    if (now >= worker->next_liveness_check) {
        worker->next_liveness_check = now + LIVENESS_INTERVAL;
        am__share_liveness_check(context->link, now);
        /* Whoever has the lock may be waiting for the device. */
        if (pthread_mutex_trylock(context->lock) == 0)
            context->unlock(context->comm);
    }
    worker->callback_status = am__has_failed(context->link, AM__ANY_CALL)
                                  ? am__fail_with_cause(context->link, 0)
                              : now - worker->moved > worker->timeout
                                  ? am__fail(AM_ERR_TIMEOUT, "rank %d waited %g s for the devices",
                                             context->link->rank, (double)worker->timeout / 1e9)
                                  : AM_OK;
    return worker->callback_status == AM_OK ? NULL : am__last_error();
}

static void abort_ops(struct am__device_worker *worker)
{
    if (worker->device_comm && !worker->aborted)
        worker->context->backend->abort(worker->device_comm);
    worker->aborted = worker->idle = true;
}

/* What goes wrong here fails the communicator, as peers' devices may be waiting for this one. */
static am_status report_failure(struct am__device_worker *worker, const char *why)
{
    const struct am__device_context *context = worker->context;
    if (!why)
        return AM_OK;
    am_status status = worker->callback_status != AM_OK
                           ? am__fail(worker->callback_status, "%s", why)
                           : am__fail(AM_ERR_DEVICE, "on rank %d, %s", context->link->rank, why);
    am__report_now(context->link, status);
    abort_ops(worker);
    return am__fail_with_cause(context->link, 0);
}

static void open_comm(struct am__device_worker *worker)
{
    const char *transport = NULL;
    const char *why =
        worker->context->backend->open(&worker->config, &worker->device_comm, &transport);
    am_status status = report_failure(worker, why);
    pthread_mutex_lock(&worker->lock);
    worker->opened = true;
    worker->transport = transport;
    worker->open_failed = status != AM_OK;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

static void query(struct am__device_worker *worker)
{
    bool moved = false;
    worker->callback_status = AM_OK;
    const char *why = worker->context->backend->query(worker->device_comm, &moved, &worker->idle);
    worker->next_query = am__now() + QUERY_INTERVAL;
    worker->moved = moved ? am__now() : worker->moved;
    if (why) /* NCCL may be the first to notice a death, which is the better explanation */
        am__check_liveness(worker->context->link);
    report_failure(worker, why || worker->idle ? why : check_abort(worker));
}

/* The lock's holder may be staging, and so waiting for a stream that only an abort releases. */
static void lock_while_querying(struct am__device_worker *worker)
{
    for (;;) {
        struct timespec until = am__timespec(am__wall_clock() + QUERY_INTERVAL);
        if (pthread_mutex_timedlock(worker->context->lock, &until) == 0)
            return;
        if (!worker->idle)
            query(worker);
    }
}

static void enqueue(struct am__device_worker *worker, struct am__device_op *op)
{
    const struct am__device_context *context = worker->context;
    struct am__task *task = op->task;
    worker->timeout = op->timeout;
    worker->moved = worker->idle ? am__now() : worker->moved;
    worker->idle = false;
    const char *why = check_abort(worker);
    am_status status = report_failure(
        worker, why ? why : context->backend->enqueue(worker->device_comm, &op->desc));
    lock_while_querying(worker);
    task->stats.link = worker->transport;
    task->stats.algorithm = op->desc.algorithm;
    task->stats.steps += op->desc.steps;
    am__task_finish(task, status);
    context->unlock(context->comm);
    am__doorbell_wake(&context->link->doorbells[context->link->rank]);
}

/* Gives NULL when it is time to query the device, or to close. */
static struct am__device_op *next_op(struct am__device_worker *worker, bool *closes)
{
    pthread_mutex_lock(&worker->lock);
    if (am__list_empty(&worker->ops) && worker->idle && !worker->drained) {
        worker->drained = true;
        pthread_cond_broadcast(&worker->changed);
    }
    struct timespec until =
        am__timespec(worker->idle ? am__now() + LIVENESS_INTERVAL : worker->next_query);
    if (am__list_empty(&worker->ops) && !(worker->idle && worker->stopping))
        pthread_cond_timedwait(&worker->changed, &worker->lock, &until);
    struct am__node *first = am__list_empty(&worker->ops) ? NULL : worker->ops.next;
    if (first)
        am__list_remove(first);
    *closes = !first && worker->idle && worker->stopping;
    pthread_mutex_unlock(&worker->lock);
    return first ? AM__ITEM(first, struct am__device_op, node) : NULL;
}

static void *run_worker(void *subject)
{
    struct am__device_worker *worker = subject;
    open_comm(worker);
    for (bool closes = false; !closes;) {
        struct am__device_op *op = next_op(worker, &closes);
        if (op)
            enqueue(worker, op);
        if (!worker->idle && am__now() >= worker->next_query)
            query(worker);
        /* With nothing to do too: NCCL's abort on one rank may wait for the others'. */
        if (!worker->aborted && am__has_failed(worker->context->link, AM__ANY_CALL))
            abort_ops(worker);
    }
    /* Nobody is left to hear of a failure; what cannot be freed stays. */
    if (worker->device_comm)
        worker->context->backend->close(worker->device_comm);
    return NULL;
}

am_status am__device_worker_start(const struct am__device_context *context,
                                  struct am__device_ranks ranks, int64_t timeout,
                                  struct am__device_worker **result)
{
    struct am__device_worker *worker = malloc(sizeof *worker);
    AM__CHECK_ALLOC(worker);
    int rank = context->link->rank;
    *worker = (struct am__device_worker){
        .context = context,
        .ranks = ranks,
        .config = {context->device.index, ranks.all ? context->link->size : 2,
                   ranks.all ? rank : rank == ranks.receiver, !ranks.all, context->mode,
                   context->link->desc.params.chunk_limit, worker, all_to_all, check_abort},
        .idle = true,
        .timeout = timeout,
        .moved = am__now()};
    pthread_mutex_init(&worker->lock, NULL);
    am__init_condition(&worker->changed);
    am__list_init(&worker->ops);
    am_status status = am__start_thread(&worker->thread, "allmesh device", run_worker, worker);
    if (status == AM_OK)
        *result = worker;
    else
        free(worker);
    return status;
}

am_status am__device_worker_transport(struct am__device_worker *worker, const char **transport)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->opened)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
    *transport = worker->transport;
    return worker->open_failed ? am__fail_with_cause(worker->context->link, 0) : AM_OK;
}

void am__device_worker_add(struct am__device_worker *worker, struct am__device_op *op)
{
    pthread_mutex_lock(&worker->lock);
    am__list_append(&worker->ops, &op->node);
    worker->drained = false;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void am__device_worker_drain(struct am__device_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->drained)
        pthread_cond_wait(&worker->changed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
}

void am__device_worker_stop(struct am__device_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void am__device_worker_destroy(struct am__device_worker *worker)
{
    am__join_thread(worker->thread);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
