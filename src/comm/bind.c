/* am_comm_bind: the ranks agree on a backend, and open its communicator. */
#include <stdlib.h>

#include "comm/control_gather.h"
#include "comm/device_submit.h"
#include "comm/progress_thread.h"
#include "comm/trace_hook.h"
#include "device/driver.h"
#include "os/thread.h"
#include "transport/remote.h"

enum { HAS_BACKEND, MODE };

#define CLOSING_SECONDS 1.0

/* Gives NULL unless all ranks have one. */
static am_status agree_on_backend(am_comm *comm, am_device device,
                                  const struct am__backend **backend)
{
    unsigned mode = comm->settings.device_mode;
    am_status status = comm->bound ? am__fail(AM_ERR_ARGUMENT, "the communicator is bound already")
                       : device.kind == AM_DEVICE_CPU ? AM_OK
                                                      : am__check_device(device);
    *backend = status == AM_OK && am__backend_of(device)->open ? am__backend_of(device) : NULL;
    struct am__control_gather gather = {
        .comm = comm,
        .purpose = "bind",
        .lenient = true,
        .own.words = {[HAS_BACKEND] = *backend != NULL, [MODE] = mode}};
    status = am__control_gather(&gather, status);
    for (int rank = 0; status == AM_OK && rank < comm->link.size; rank++) {
        if (gather.answers[rank].words[MODE] != gather.answers[0].words[MODE])
            status = am__fail(AM_ERR_MISMATCH, "bind: rank %d has another device mode than rank 0",
                              rank);
        *backend = gather.answers[rank].words[HAS_BACKEND] ? *backend : NULL;
    }
    free(gather.answers);
    if (comm->link.size > AM__MOST_DEVICE_RANKS || !(mode & (AM__MAY_USE_NCCL | AM__MAY_USE_PEER)))
        *backend = NULL;
    /* NCCL would carry the data over its own connections, in the clear. */
    bool encrypts = comm->link.remote && comm->link.remote->network->encrypts;
    *backend = encrypts ? NULL : *backend;
    if (status == AM_OK && encrypts && mode & AM__MUST_NOT_STAGE)
        return am__fail(AM_ERR_DEVICE,
                        "bind: only staging is encrypted, and the device mode forbids it");
    if (status == AM_OK && !*backend && mode & AM__MUST_NOT_STAGE)
        return am__fail(AM_ERR_DEVICE, "bind: the device mode needs up to %d ranks, all on CUDA",
                        AM__MOST_DEVICE_RANKS);
    return status;
}

static bool has_failed(void *comm)
{
    return am__has_failed(&((am_comm *)comm)->link, AM__ANY_CALL);
}

static const char *run_for_backend(struct am__device_state *state, am_call *call)
{
    bool closes = state->stopping; /* then nobody is left to hear of a failure */
    call->timeout = closes ? CLOSING_SECONDS : (double)state->context.timeout / 1e9;
    call->label = "between devices";
    am_status status = !closes && has_failed(state->comm)
                           ? am__fail_with_cause(&state->comm->link, 0)
                           : am_run(closes ? state->closing : state->control, call);
    if (status != AM_OK && !closes)
        am__report_now(&state->comm->link, status);
    return status == AM_OK ? NULL : "the ranks have lost touch";
}

static const char *all_gather(void *subject, const void *in, void *out, size_t bytes)
{
    struct am__device_state *state = subject;
    am_call call = {.kind = AM_ALL_GATHER, .in = am_vector(in, bytes, AM_U8)};
    call.out = am_vector(out, (size_t)state->comm->link.size * bytes, AM_U8);
    return run_for_backend(state, &call);
}

static const char *exchange(void *subject, int peer, const void *in, void *out, size_t bytes)
{
    struct am__device_state *state = subject;
    size_t count = peer < 0 ? (size_t)state->comm->link.size * bytes : bytes;
    size_t offset = peer < 0 ? 0 : (size_t)peer * bytes;
    bool sends_first = state->comm->link.rank < peer; /* a send may wait for its receive */
    am_call call = {.kind = peer < 0      ? AM_ALL_TO_ALL
                            : sends_first ? AM_SEND
                                          : AM_RECV,
                    .in = am_vector((const char *)in + offset, count, AM_U8),
                    .out = am_vector((char *)out + offset, count, AM_U8),
                    .peer = peer};
    const char *why = run_for_backend(state, &call);
    call.kind = sends_first ? AM_RECV : AM_SEND;
    return why || peer < 0 ? why : run_for_backend(state, &call);
}

static am_status start_threads(am_comm *comm, const char *transport)
{
    struct am__device_state *state = comm->device_state;
    bool shares_queue = strcmp(transport, "nccl") == 0;
    state->context.queue =
        shares_queue ? am__device_queue_of(state->device.index) : &state->own_queue;
    if (!shares_queue)
        AM__TRY(am_comm_split(state->control, 0, 0, &state->closing));
    AM__TRY(am__watcher_start(&state->watcher, &state->context));
    am__lock(comm);
    am_status status = am__progress_thread_start(comm);
    if (status == AM_OK)
        status =
            am__start_thread(&state->thread, "allmesh enqueue", am__enqueue_posted_calls, state);
    state->transport = status == AM_OK ? transport : NULL;
    am__unlock(comm);
    return status;
}

static am_status open_backend(am_comm *comm, am_device device, const struct am__backend *backend)
{
    struct am__link *link = &comm->link;
    struct am__device_state *state = malloc(sizeof *state);
    AM__CHECK_ALLOC(state);
    *state = (struct am__device_state){
        {backend, .link = link, .timeout = comm->settings.timeout}, device, .comm = comm};
    am__device_queue_init(&state->own_queue);
    am__init_condition(&state->changed);
    am__list_init(&state->posted);
    am__lock(comm);
    comm->device_state = state;
    comm->threaded = true;
    am__unlock(comm);

    AM__TRY(am_comm_split(comm, 0, 0, &state->control));
    state->control->settings.interruption = (struct am__interruption){has_failed, comm};
    am__detach_tracer(state->control); /* its calls are not the program's */
    AM__TRY(am__attach_tracer(state->control, NULL, NULL));
    struct am__device_config config = {.index = device.index,
                                       .size = link->size,
                                       .rank = link->rank,
                                       .spans_hosts = link->hosts > 1,
                                       .mode = comm->settings.device_mode,
                                       .chunk = link->desc.params.chunk_limit,
                                       .timeout = (double)comm->settings.timeout / 1e9,
                                       .context = state,
                                       .exchange = exchange,
                                       .all_gather = all_gather,
                                       .start_thread = am__start_thread};
    const char *transport = NULL, *why = backend->open(&config, &state->context.handle, &transport);
    if (why)
        return am__device_fail(&state->context, why);
    if (transport)
        return start_threads(comm, transport);
    am__unbind(comm);
    return AM_OK;
}

am_status am_comm_bind(am_comm *comm, am_device device)
{
    AM__TRY(am__check_handle(comm));
    const struct am__backend *backend;
    am_status status = agree_on_backend(comm, device, &backend);
    comm->bound |= status == AM_OK;
    if (status == AM_OK && backend && (status = open_backend(comm, device, backend)) != AM_OK) {
        am__report_now(&comm->link, status);
        status = am__fail(status, "bind: %s", am__last_error());
    }
    return am__record_error(comm, status);
}

const char *am_comm_backend(const am_comm *comm)
{
    return !comm                                                 ? NULL
           : comm->device_state && comm->device_state->transport ? comm->device_state->transport
                                                                 : "staging";
}

void am__device_drain(am_comm *comm)
{
    struct am__device_state *state = comm->device_state;
    if (!state || !state->transport)
        return;
    am__lock(comm);
    while (!am__list_empty(&state->posted))
        pthread_cond_wait(&state->changed, &comm->lock);
    am__unlock(comm);
    am__watcher_drain(&state->watcher);
}

void am__unbind(am_comm *comm)
{
    struct am__device_state *state = comm->device_state;
    am__device_drain(comm);
    am__lock(comm);
    AM__EACH (node, &comm->unfinished) { /* they must leave a queue that others share */
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        am__task_hand_off(task, false);
    }
    state->stopping = true;
    pthread_cond_broadcast(&state->changed);
    am__unlock(comm);
    if (state->transport)
        am__join_thread(state->thread);
    if (state->watcher.context)
        am__watcher_stop(&state->watcher);
    if (state->context.handle)
        state->context.backend->close(state->context.handle);
    am_comm_destroy(state->closing);
    am_comm_destroy(state->control);
    am__lock(comm);
    comm->device_state = NULL;
    am__unlock(comm);
    free(state);
}
