/* A group's life, and running functions on its workers. */
#include "mesh/group.h"

#include <stdlib.h>

#include "comm/abort_group.h"
#include "comm/device_submit.h"
#include "comm/run.h"
#include "comm/split.h"
#include "util/sized.h"

static am_status copy_config(am_group *group, const am_group_config *config, const am_mesh *mesh)
{
    AM__TRY(am__copy_mesh(mesh, &group->mesh));
    AM__TRY(am__read_options(config->options, &group->options));
    group->options.struct_size = sizeof group->options;
    group->options.address = group->options.secret = NULL; /* threads have no use for them */
    group->config = (am_group_config){sizeof *config, group->mesh, &group->options, config->workers,
                                      config->unpinned};
    for (int rank = 0; rank < group->size; rank++) {
        group->places[rank] = am__place_at(group->mesh, rank);
        if (group->places[rank].device.kind != AM_DEVICE_CPU)
            AM__TRY(am_device_describe(group->places[rank].device, &(am_device_info){0}));
    }
    return AM_OK;
}

static am_status connect_axis_group(am_group *group, am_axis axis, struct am__axis_group members)
{
    am_comm *parents[AM_MAX_RANKS], *comms[AM_MAX_RANKS];
    for (int i = 0; i < members.size; i++)
        parents[i] = group->places[members.first + i * members.stride].world;
    AM__TRY(axis == AM_AXIS_ALL ? am_comm_init_threads(members.size, &group->options, comms)
                                : am__split_threads(parents, members.size, comms));
    for (int i = 0; i < members.size; i++) {
        *am__comm_along(&group->places[members.first + i * members.stride], axis) = comms[i];
        if (axis == AM_AXIS_ALL)
            am__abort_group_add(comms[i], group->abort_group);
    }
    return AM_OK;
}

struct run {
    am_group *group;
    am_rank_function *function;
    void *context;
    _Atomic am_status status;
    struct am__text error; /* written by whoever sets the status */
};

static void run_rank(int rank, void *subject)
{
    struct run *run = subject;
    am__set_error("%s", "");
    am_status status = run->function(&run->group->places[rank], run->context);
    if (status == AM_OK ||
        !atomic_compare_exchange_strong(&run->status, &(am_status){AM_OK}, status))
        return;
    am__append(&run->error, "the function failed on rank %d: ", rank);
    /* The error may be of an earlier failure, which the function has dealt with. */
    if (*am__last_error())
        am__append(&run->error, "%s (%s)", am__last_error(), am_status_text(status));
    else
        am__append(&run->error, "%s", am_status_text(status));
    am__abort_group_fail(run->group->abort_group, am__fail(AM_ERR_ABORTED, "%s", run->error.chars));
}

static am_status run_on(am_group *group, struct am__workers *workers, am_rank_function *function,
                        void *context)
{
    struct run run = {.group = group, .function = function, .context = context};
    AM__TRY(am__workers_run(workers, run_rank, &run));
    return run.status == AM_OK ? AM_OK : am__fail(run.status, "%s", run.error.chars);
}

/* NCCL allows one order of calls on a GPU, which two ranks' threads would not keep. */
static bool shares_a_device(const am_group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        for (int other = 0; other < rank; other++)
            if (!memcmp(&group->places[rank].device, &group->places[other].device,
                        sizeof(am_device)))
                return true;
    return false;
}

static am_status bind_place(const am_place *place, void *avoids_nccl)
{
    am_comm *comms[] = {place->world, place->tp, place->pp, place->dp};
    for (size_t i = 0; i < AM__COUNT(comms); i++) {
        unsigned *mode = &comms[i]->settings.device_mode;
        if (*(bool *)avoids_nccl && *mode & AM__MAY_USE_PEER)
            *mode &= ~(unsigned)AM__MAY_USE_NCCL;
        AM__TRY(am_comm_bind(comms[i], place->device));
    }
    return AM_OK;
}

static am_status bind_all(am_group *group)
{
    struct am__workers *workers;
    AM__TRY(am__workers_start(group->size, false, &workers));
    am_status status = run_on(group, workers, bind_place, &(bool){shares_a_device(group)});
    am__workers_destroy(workers);
    return status;
}

static am_status set_up(am_group *group, const am_group_config *config, const am_mesh *mesh)
{
    if (!(group->abort_group = am__abort_group_create()))
        return am__fail_memory();
    AM__TRY(copy_config(group, config, mesh));
    for (am_axis axis = AM_AXIS_ALL; axis >= AM_AXIS_TP; axis--) {
        for (int rank = 0; rank < group->size; rank++) {
            struct am__axis_group members = am__axis_group_of(group->mesh, rank, axis);
            if (members.index == 0)
                AM__TRY(connect_axis_group(group, axis, members));
        }
    }
    if (am__has_devices(group->mesh))
        AM__TRY(bind_all(group));
    return config->workers ? am__workers_start(group->size, !config->unpinned, &group->workers)
                           : AM_OK;
}

static void free_group(am_group *group)
{
    if (group->workers)
        am__workers_destroy(group->workers);
    for (int rank = 0; rank < group->size; rank++)
        for (am_axis axis = AM_AXIS_TP; axis <= AM_AXIS_ALL; axis++)
            am_comm_destroy(*am__comm_along(&group->places[rank], axis));
    am__abort_group_release(group->abort_group);
    free(group->mesh);
    free(group);
}

am_status am_group_create(const am_group_config *given, am_group **result)
{
    AM__CHECK_ARG(result, "group is NULL");
    *result = NULL;
    am_group_config config;
    am_mesh mesh;
    AM__TRY(am__read_sized(&config, sizeof config, AM__SIZE_THROUGH(am_group_config, unpinned),
                           given, "am_group_config"));
    AM__TRY(am__read_mesh(config.mesh ? config.mesh : &(am_mesh){0}, &mesh));
    int size = mesh.tp * mesh.pp * mesh.dp;
    AM__CHECK_ARG(size <= AM_MAX_RANKS, "the mesh has %d ranks; a group may have %d", size,
                  AM_MAX_RANKS);
    am_group *group = calloc(1, sizeof *group + (size_t)size * sizeof *group->places);
    AM__CHECK_ALLOC(group);
    group->size = size;
    group->forks = am__forks;
    am_status status = set_up(group, &config, &mesh);
    if (status == AM_OK)
        *result = group;
    else
        free_group(group);
    return status;
}

void am_group_abort(am_group *group, const char *reason)
{
    if (!group || group->forks != am__forks)
        return;
    bool has_reason = reason && *reason;
    am__abort_group_fail(group->abort_group,
                         am__fail(AM_ERR_ABORTED, "the group was aborted%s%s",
                                  has_reason ? ": " : "", has_reason ? reason : ""));
}

void am_group_close(am_group *group)
{
    if (!group || group->forks != am__forks || atomic_exchange(&group->closed, true))
        return;
    am__abort_group_fail(group->abort_group, am__fail(AM_ERR_CLOSED, "the group is closed"));
    if (group->workers)
        am__workers_stop(group->workers);
}

bool am_group_is_closed(const am_group *group)
{
    return !group || group->forks != am__forks || atomic_load(&group->closed);
}

void am_group_destroy(am_group *group)
{
    if (!group || group->forks != am__forks)
        return;
    /* Closing fails the communicators, which would abort what the devices have yet to finish. */
    for (int rank = 0; rank < group->size && !group->closed; rank++)
        for (am_axis axis = AM_AXIS_TP; axis <= AM_AXIS_ALL; axis++)
            am__device_drain(*am__comm_along(&group->places[rank], axis));
    am_group_close(group);
    free_group(group);
}

const am_group_config *am_group_get_config(const am_group *group)
{
    return group ? &group->config : NULL;
}

const am_mesh *am_group_mesh(const am_group *group)
{
    return group ? group->mesh : NULL;
}

int am_group_size(const am_group *group)
{
    return group ? group->size : 0;
}

const char *am_group_backend(const am_group *group)
{
    return !group                         ? NULL
           : am__has_devices(group->mesh) ? am_comm_backend(group->places[0].world)
                                          : "memory";
}

am_status am__check_group(const am_group *group)
{
    AM__CHECK_ARG(group, "the group is NULL");
    if (group->forks != am__forks)
        return am__fail(AM_ERR_CLOSED, "the group belongs to the parent of this fork");
    return atomic_load(&group->closed) ? am__fail(AM_ERR_CLOSED, "the group is closed") : AM_OK;
}

am_status am__claim_group(am_group *group)
{
    AM__TRY(am__check_group(group));
    if (atomic_exchange(&group->busy, true))
        return am__fail(AM_ERR_ARGUMENT, "another am_group_run or am_group_call is in progress");
    return AM_OK;
}

am_status am_group_place(am_group *group, int rank, const am_place **place)
{
    AM__CHECK_ARG(place, "place is NULL");
    *place = NULL;
    AM__TRY(am__check_group(group));
    AM__TRY(am__check_rank(group->mesh, rank));
    *place = &group->places[rank];
    return AM_OK;
}

am_status am_group_all_reduce(am_group *group, int rank, const am_tensor *tensor, am_op op)
{
    AM__TRY(am__check_group(group));
    AM__TRY(am__check_rank(group->mesh, rank));
    struct am__task task;
    am__task_init(&task);
    task.call = (am_call){.kind = AM_ALL_REDUCE, .op = op};
    if (!tensor)
        am__task_set_error(&task, am__fail(AM_ERR_ARGUMENT, "the tensor is NULL"));
    else if (op == AM_SCALED_SUM)
        am__task_set_error(&task,
                           am__fail(AM_ERR_ARGUMENT, "scaled_sum needs a factor: use am_run"));
    else
        task.call.in = task.call.out = *tensor;
    return am__run(group->places[rank].tp, &task);
}

am_status am_group_run(am_group *group, am_rank_function *function, void *context)
{
    AM__TRY(am__check_group(group));
    AM__CHECK_ARG(function, "the function is NULL");
    AM__CHECK_ARG(group->workers, "the group has no workers: set `workers` in its config");
    AM__TRY(am__claim_group(group));
    am_status status = run_on(group, group->workers, function, context);
    atomic_store(&group->busy, false);
    return status;
}
