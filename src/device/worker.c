#include "device/worker.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "comm/device_submit.h"
#include "fault/detector.h"
#include "os/thread.h"

#define WATCH_INTERVAL (2 * AM__MILLISECOND)
#define PATROL_INTERVAL (100 * AM__MILLISECOND)
#define FAREWELL_SECONDS 1.0

struct am__device_lane {
    am_comm *comm;
    struct am__lane_ends ends;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed, settled; /* for its own thread, and for others */
    struct am__node errands;
    bool opened, drained, dismissed;
    const char *transport;
    am_status status; /* of opening, with its message */
    struct am__text message;

    /* For its own thread. */
    struct am__crew crew;
    void *state;
    bool broken, idle;
    int64_t timeout, moved, next_liveness_check, next_watch;
    am_status trouble; /* behind the last refusal of swap or heed */
};

static am_status swap_with(am_comm *control, int peer, int tag, am_call *call)
{
    am_request *receive;
    call->peer = peer;
    call->tag = tag;
    call->kind = AM_RECV;
    AM__TRY(am_post(control, call, &receive));
    call->kind = AM_SEND;
    am_status sent = am_run(control, call), received = am_wait(receive);
    return received != AM_OK ? received : sent;
}

static const char *swap(void *context, const void *in, void *out, size_t bytes, bool briefly)
{
    struct am__device_lane *lane = context;
    am_comm *control = lane->comm->binding->control;
    struct am__lane_ends ends = lane->ends;
    size_t own = (size_t)lane->crew.own, count = (size_t)lane->crew.size * bytes;
    am_call call = {.kind = AM_ALL_TO_ALL,
                    .in = am_vector(in, count, AM_U8),
                    .out = am_vector(out, count, AM_U8),
                    .timeout = briefly ? FAREWELL_SECONDS : (double)lane->timeout / 1e9,
                    .label = "between devices"};
    if (!ends.all) {
        memcpy((char *)out + own * bytes, (const char *)in + own * bytes, bytes);
        call.in = am_vector((const char *)in + !own * bytes, bytes, AM_U8);
        call.out = am_vector((char *)out + !own * bytes, bytes, AM_U8);
    }
    lane->trouble = ends.all ? am_run(control, &call)
                             : swap_with(control, own ? ends.sender : ends.receiver,
                                         ends.sender < ends.receiver, &call);
    lane->moved = lane->opened ? am__now() : lane->moved; /* opening has one deadline */
    return lane->trouble == AM_OK ? NULL : am__last_error();
}

static const char *heed(void *context)
{
    struct am__device_lane *lane = context;
    am_comm *comm = lane->comm;
    int64_t now = am__now();
    if (now >= lane->next_liveness_check) {
        lane->next_liveness_check = now + PATROL_INTERVAL;
        am__check_liveness(&comm->link);
        /* Whoever has the lock may be waiting for the device. */
        if (pthread_mutex_trylock(&comm->lock) == 0) {
            am__reap_checks(comm);
            am__unlock(comm);
        }
    }
    lane->trouble = am__has_failed(&comm->link, AM__ANY_CALL) ? am__fail_with_cause(&comm->link, 0)
                    : now - lane->moved > lane->timeout
                        ? am__fail(AM_ERR_TIMEOUT, "rank %d waited %g s for the devices",
                                   comm->link.rank, (double)lane->timeout / 1e9)
                        : AM_OK;
    return lane->trouble == AM_OK ? NULL : am__last_error();
}

static void break_off(struct am__device_lane *lane)
{
    if (lane->state && !lane->broken)
        lane->comm->binding->backend->abort(lane->state);
    lane->broken = lane->idle = true;
}

/* What goes wrong here fails the communicator, as peers' devices may be waiting for this one. */
static am_status judge(struct am__device_lane *lane, const char *why)
{
    am_comm *comm = lane->comm;
    if (!why)
        return AM_OK;
    am_status status = lane->trouble != AM_OK
                           ? am__fail(lane->trouble, "%s", why)
                           : am__fail(AM_ERR_DEVICE, "on rank %d, %s", comm->link.rank, why);
    am__report_now(&comm->link, status);
    break_off(lane);
    return am__fail_with_cause(&comm->link, 0);
}

static void open_lane(struct am__device_lane *lane)
{
    const char *transport = NULL;
    const char *why = lane->comm->binding->backend->open(&lane->crew, &lane->state, &transport);
    am_status status = judge(lane, why);
    pthread_mutex_lock(&lane->lock);
    lane->opened = true;
    lane->transport = transport;
    lane->status = status;
    am__append(&lane->message, "%s", am__last_error());
    pthread_cond_broadcast(&lane->settled);
    pthread_mutex_unlock(&lane->lock);
}

static void watch(struct am__device_lane *lane)
{
    bool moved = false;
    lane->trouble = AM_OK;
    const char *why = lane->comm->binding->backend->watch(lane->state, &moved, &lane->idle);
    lane->next_watch = am__now() + WATCH_INTERVAL;
    lane->moved = moved ? am__now() : lane->moved;
    if (why) /* NCCL may be the first to notice a death, which is the better explanation */
        am__check_liveness(&lane->comm->link);
    judge(lane, why || lane->idle ? why : heed(lane));
}

/* The lock's holder may be staging, and so waiting for a stream that only an abort releases. */
static void lock_while_watching(struct am__device_lane *lane)
{
    for (;;) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        struct timespec until =
            am__timespec(now.tv_sec * AM__SECOND + now.tv_nsec + WATCH_INTERVAL);
        if (pthread_mutex_timedlock(&lane->comm->lock, &until) == 0)
            return;
        if (!lane->idle)
            watch(lane);
    }
}

static void carry_out(struct am__device_lane *lane, struct am__device_op *device_op)
{
    am_comm *comm = lane->comm;
    struct am__task *task = device_op->task;
    lane->timeout = am__timeout_of(comm, task);
    lane->moved = lane->idle ? am__now() : lane->moved;
    lane->idle = false;
    const char *why = heed(lane);
    am_status status =
        judge(lane, why ? why : comm->binding->backend->enqueue(lane->state, &device_op->job));
    lock_while_watching(lane);
    task->stats.link = lane->transport;
    task->stats.algorithm = device_op->job.algorithm;
    task->stats.steps += device_op->job.steps;
    am__task_finish(task, status);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
}

/* Gives NULL when it is time to look around, or to close. */
static struct am__device_op *next_errand(struct am__device_lane *lane, bool *closes)
{
    pthread_mutex_lock(&lane->lock);
    if (am__list_empty(&lane->errands) && lane->idle) {
        lane->drained = true;
        pthread_cond_broadcast(&lane->settled);
    }
    struct timespec until =
        am__timespec(lane->idle ? am__now() + PATROL_INTERVAL : lane->next_watch);
    if (am__list_empty(&lane->errands) && !(lane->idle && lane->dismissed))
        pthread_cond_timedwait(&lane->changed, &lane->lock, &until);
    struct am__node *first = am__list_empty(&lane->errands) ? NULL : lane->errands.next;
    if (first)
        am__list_remove(first);
    *closes = !first && lane->idle && lane->dismissed;
    pthread_mutex_unlock(&lane->lock);
    return first ? AM__ITEM(first, struct am__device_op, node) : NULL;
}

static void *serve(void *subject)
{
    struct am__device_lane *lane = subject;
    open_lane(lane);
    for (bool closes = false; !closes;) {
        struct am__device_op *device_op = next_errand(lane, &closes);
        if (device_op)
            carry_out(lane, device_op);
        if (!lane->idle && am__now() >= lane->next_watch)
            watch(lane);
        /* With nothing to do too: NCCL's abort on one rank may wait for the others'. */
        if (!lane->broken && am__has_failed(&lane->comm->link, AM__ANY_CALL))
            break_off(lane);
    }
    /* Nobody is left to hear of a failure; what cannot be freed stays. */
    if (lane->state)
        lane->comm->binding->backend->close(lane->state);
    return NULL;
}

static void init_monotonic(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

am_status am__lane_start(am_comm *comm, struct am__lane_ends ends, struct am__device_lane **result)
{
    struct am__device_lane *lane = malloc(sizeof *lane);
    if (!lane)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    int rank = comm->link.rank;
    *lane = (struct am__device_lane){
        .comm = comm,
        .ends = ends,
        .crew = {comm->binding->device.index, ends.all ? comm->link.size : 2,
                 ends.all ? rank : rank == ends.receiver, !ends.all, comm->binding->mode,
                 comm->link.desc.params.chunk_limit, lane, swap, heed},
        .idle = true,
        .timeout = comm->settings.timeout,
        .moved = am__now()};
    pthread_mutex_init(&lane->lock, NULL);
    init_monotonic(&lane->changed);
    pthread_cond_init(&lane->settled, NULL);
    am__list_init(&lane->errands);
    am_status status = am__start_thread(&lane->thread, "allmesh device", serve, lane);
    if (status == AM_OK)
        *result = lane;
    else
        free(lane);
    return status;
}

am_status am__lane_transport(struct am__device_lane *lane, const char **transport)
{
    pthread_mutex_lock(&lane->lock);
    while (!lane->opened)
        pthread_cond_wait(&lane->settled, &lane->lock);
    pthread_mutex_unlock(&lane->lock);
    *transport = lane->transport;
    return lane->status == AM_OK ? AM_OK : am__fail(lane->status, "%s", lane->message.chars);
}

void am__lane_add(struct am__device_lane *lane, struct am__device_op *device_op)
{
    pthread_mutex_lock(&lane->lock);
    am__list_append(&lane->errands, &device_op->node);
    lane->drained = false;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
}

void am__lane_drain(struct am__device_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    while (!lane->drained)
        pthread_cond_wait(&lane->settled, &lane->lock);
    pthread_mutex_unlock(&lane->lock);
}

void am__lane_dismiss(struct am__device_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    lane->dismissed = true;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
}

void am__lane_destroy(struct am__device_lane *lane)
{
    pthread_join(lane->thread, NULL);
    pthread_cond_destroy(&lane->changed);
    pthread_cond_destroy(&lane->settled);
    pthread_mutex_destroy(&lane->lock);
    free(lane);
}
