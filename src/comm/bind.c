/* Binding a communicator to devices, and the end of that. */
#include <stdlib.h>

#include "comm/control_gather.h"
#include "comm/device_submit.h"
#include "comm/progress_thread.h"
#include "comm/trace_hook.h"
#include "device/driver.h"

enum { HAS_BACKEND, MODE };

/* Whether all ranks have a back end. */
static am_status agree(am_comm *comm, am_device device, const struct am__backend **backend)
{
    unsigned mode = comm->settings.device_mode;
    am_status status = comm->bound ? am__fail(AM_ERR_ARGUMENT, "the communicator is bound already")
                       : device.kind == AM_DEVICE_CPU ? AM_OK
                                                      : am__check_device(device);
    *backend = status == AM_OK && am__backend_of(device)->open ? am__backend_of(device) : NULL;
    struct am__control_gather poll = {
        .comm = comm,
        .purpose = "bind",
        .lenient = true,
        .own.words = {[HAS_BACKEND] = *backend != NULL, [MODE] = mode}};
    status = am__control_gather(&poll, status);
    for (int rank = 0; status == AM_OK && rank < comm->link.size; rank++) {
        if (poll.answers[rank].words[MODE] != poll.answers[0].words[MODE])
            status = am__fail(AM_ERR_MISMATCH, "bind: rank %d has another device mode than rank 0",
                              rank);
        *backend = poll.answers[rank].words[HAS_BACKEND] ? *backend : NULL;
    }
    free(poll.answers);
    if (comm->link.size > AM__MOST_MEMBERS || !(mode & (AM__MAY_USE_NCCL | AM__MAY_USE_PEER)))
        *backend = NULL;
    if (status == AM_OK && !*backend && mode & AM__MUST_NOT_STAGE)
        return am__fail(AM_ERR_DEVICE, "bind: the device mode needs up to %d ranks, all on CUDA",
                        AM__MOST_MEMBERS);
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

static am_status create(am_comm *comm, am_device device, const struct am__backend *backend)
{
    size_t ranks = (size_t)comm->link.size;
    struct am__binding *binding = calloc(1, sizeof *binding + 2 * ranks * sizeof(void *));
    if (!binding)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    *binding = (struct am__binding){backend, device, .mode = comm->settings.device_mode};
    if (!am__args_init(&binding->args, &comm->link)) {
        free(binding);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    am__list_init(&binding->checks);
    am__lock(comm);
    comm->binding = binding;
    am__unlock(comm);
    return share_between_threads(comm);
}

static am_status open_lanes(am_comm *comm, const char **transport)
{
    struct am__binding *binding = comm->binding;
    AM__TRY(am_comm_split(comm, 0, 0, &binding->control));
    binding->control->settings.interruption = (struct am__interruption){has_failed, comm};
    am__detach_tracer(binding->control); /* its rounds are not the program's */
    AM__TRY(am__attach_tracer(binding->control, NULL, NULL));
    AM__TRY(share_between_threads(binding->control));
    AM__TRY(am__lane_start(comm, (struct am__lane_ends){.all = true}, &binding->all));
    return am__lane_transport(binding->all, transport);
}

static am_status set_up(am_comm *comm, am_device device, const struct am__backend *backend)
{
    const char *transport = NULL;
    am_status status = create(comm, device, backend);
    if (status == AM_OK)
        status = open_lanes(comm, &transport);
    if (status != AM_OK) {
        am__report_now(&comm->link, status);
        return am__fail(status, "bind: %s", am__last_error());
    }
    if (!transport) {
        am__unbind(comm);
        return AM_OK;
    }
    /* Messages take the same way, and a call that has gone ahead cannot meet on the host. */
    unsigned others =
        strcmp(transport, "nccl") ? AM__MAY_USE_NCCL | AM__CHECKS_LATER : AM__MAY_USE_PEER;
    am__lock(comm);
    comm->binding->mode = (comm->binding->mode & ~others) | AM__MUST_NOT_STAGE;
    comm->binding->transport = transport;
    am__unlock(comm);
    return AM_OK;
}

am_status am_comm_bind(am_comm *comm, am_device device)
{
    AM__TRY(am__check_handle(comm));
    const struct am__backend *backend;
    am_status status = agree(comm, device, &backend);
    comm->bound |= status == AM_OK;
    if (status == AM_OK && backend)
        status = set_up(comm, device, backend);
    return status == AM_OK ? AM_OK : am__record_error(comm, status);
}

const char *am_comm_backend(const am_comm *comm)
{
    return !comm                                       ? NULL
           : comm->binding && comm->binding->transport ? comm->binding->transport
                                                       : "staging";
}

static void each_lane(const am_comm *comm, void (*visit)(struct am__device_lane *))
{
    if (comm->binding->all)
        visit(comm->binding->all);
    for (int i = 0; i < 2 * comm->link.size; i++)
        if (comm->binding->pairs[i])
            visit(comm->binding->pairs[i]);
}

void am__await_device(const am_comm *comm)
{
    if (comm->binding)
        each_lane(comm, am__lane_drain);
}

void am__unbind(am_comm *comm)
{
    struct am__binding *binding = comm->binding;
    each_lane(comm, am__lane_dismiss);
    each_lane(comm, am__lane_destroy);
    am_comm_destroy(binding->control);
    am__lock(comm);
    am__reap_checks(comm);
    comm->binding = NULL;
    am__unlock(comm);
    am__args_release(&binding->args);
    free(binding);
}
