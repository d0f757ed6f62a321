/* am_comm_bind: the ranks agree on a backend, and open its communicator. Also the callbacks by
 * which device workers reach this communicator. */
#include <stdlib.h>

#include "comm/control_gather.h"
#include "comm/device_submit.h"
#include "comm/progress_thread.h"
#include "comm/trace_hook.h"
#include "device/driver.h"
#include "transport/remote.h"

enum { HAS_BACKEND, MODE };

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

static am_status share_between_threads(am_comm *comm)
{
    am__lock(comm);
    comm->threaded = true;
    am_status status = am__progress_thread_start(comm);
    am__unlock(comm);
    return status;
}

static bool has_failed(void *comm)
{
    return am__has_failed(&((am_comm *)comm)->link, AM__ANY_CALL);
}

static void reap_and_unlock(void *comm)
{
    am__reap_deferred_checks(comm);
    am__unlock(comm);
}

static am_status run_control_call(void *comm, am_call *call)
{
    am_comm *control = ((am_comm *)comm)->device_state->control;
    if (call->kind != AM_SEND)
        return am_run(control, call);
    am_request *receive;
    call->kind = AM_RECV;
    AM__TRY(am_post(control, call, &receive));
    call->kind = AM_SEND;
    am_status sent = am_run(control, call), received = am_wait(receive);
    return received != AM_OK ? received : sent;
}

static am_status open_backend(am_comm *comm, am_device device, const struct am__backend *backend,
                              const char **transport)
{
    size_t workers = 1 + 2 * (size_t)comm->link.size;
    struct am__device_state *state = calloc(1, sizeof *state + workers * sizeof(void *));
    if (!state || !am__args_init(&state->args, &comm->link)) {
        free(state);
        return am__fail_memory();
    }
    state->context =
        (struct am__device_context){backend,         device,          comm->settings.device_mode,
                                    &comm->link,     &comm->lock,     comm,
                                    reap_and_unlock, run_control_call};
    am__list_init(&state->checks);
    am__lock(comm);
    comm->device_state = state;
    am__unlock(comm);
    AM__TRY(share_between_threads(comm));

    AM__TRY(am_comm_split(comm, 0, 0, &state->control));
    state->control->settings.interruption = (struct am__interruption){has_failed, comm};
    am__detach_tracer(state->control); /* its calls are not the program's */
    AM__TRY(am__attach_tracer(state->control, NULL, NULL));
    AM__TRY(share_between_threads(state->control));
    AM__TRY(am__device_worker_start(&state->context, (struct am__device_ranks){.all = true},
                                    comm->settings.timeout, &state->workers[0]));
    return am__device_worker_transport(state->workers[0], transport);
}

static am_status set_up(am_comm *comm, am_device device, const struct am__backend *backend)
{
    const char *transport = NULL;
    am_status status = open_backend(comm, device, backend, &transport);
    if (status != AM_OK) {
        am__report_now(&comm->link, status);
        return am__fail(status, "bind: %s", am__last_error());
    }
    if (!transport) {
        am__unbind(comm);
        return AM_OK;
    }
    /* Messages use the same transport. Peer access meets on the host, so it defers no check. */
    struct am__device_state *state = comm->device_state;
    unsigned others =
        strcmp(transport, "nccl") ? AM__MAY_USE_NCCL | AM__CHECKS_LATER : AM__MAY_USE_PEER;
    am__lock(comm);
    state->context.mode = (state->context.mode & ~others) | AM__MUST_NOT_STAGE;
    state->transport = transport;
    am__unlock(comm);
    return AM_OK;
}

am_status am_comm_bind(am_comm *comm, am_device device)
{
    AM__TRY(am__check_handle(comm));
    const struct am__backend *backend;
    am_status status = agree_on_backend(comm, device, &backend);
    comm->bound |= status == AM_OK;
    if (status == AM_OK && backend)
        status = set_up(comm, device, backend);
    return am__record_error(comm, status);
}

const char *am_comm_backend(const am_comm *comm)
{
    return !comm                                                 ? NULL
           : comm->device_state && comm->device_state->transport ? comm->device_state->transport
                                                                 : "staging";
}

static void each_worker(const am_comm *comm, void (*visit)(struct am__device_worker *))
{
    for (int i = 0; i <= 2 * comm->link.size; i++)
        if (comm->device_state->workers[i])
            visit(comm->device_state->workers[i]);
}

void am__device_drain(const am_comm *comm)
{
    if (comm->device_state)
        each_worker(comm, am__device_worker_drain);
}

void am__unbind(am_comm *comm)
{
    struct am__device_state *state = comm->device_state;
    each_worker(comm, am__device_worker_stop);
    each_worker(comm, am__device_worker_destroy);
    am_comm_destroy(state->control);
    am__lock(comm);
    am__reap_deferred_checks(comm);
    comm->device_state = NULL;
    am__unlock(comm);
    am__args_release(&state->args);
    free(state);
}
