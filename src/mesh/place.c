/* A rank's place in a mesh, made from the communicator of all ranks. */
#include <stdlib.h>

#include "comm/control_gather.h"
#include "mesh/mesh.h"

static am_status agree_on_shape(am_comm *world, const am_mesh *mesh, am_status status)
{
    struct am__control_gather gather = {
        .comm = world, .purpose = "place_init", .own.shape = {mesh->tp, mesh->pp, mesh->dp}};
    status = am__control_gather(&gather, status);
    for (int rank = 1; status == AM_OK && rank < am_size(world); rank++) {
        const int *own = gather.answers[rank].shape, *first = gather.answers[0].shape;
        if (memcmp(own, first, sizeof gather.own.shape) == 0)
            continue;
        am__set_error(
            "place_init: rank %d passed tp %d x pp %d x dp %d, rank 0 passed %d x %d x %d", rank,
            own[0], own[1], own[2], first[0], first[1], first[2]);
        am__report_failure(&world->link, AM_ERR_MISMATCH, am__next_collective(&world->link), "", 0);
        status = am__record_error(world, AM_ERR_MISMATCH);
    }
    free(gather.answers);
    return status;
}

static am_status new_place(am_comm *world, const am_mesh *given, am_mesh *mesh, am_place **place)
{
    AM__TRY(am__read_mesh(given, mesh));
    AM__CHECK_ARG(am_mesh_size(mesh) == am_size(world),
                  "a mesh of tp %d x pp %d x dp %d needs %d ranks, not %d", mesh->tp, mesh->pp,
                  mesh->dp, am_mesh_size(mesh), am_size(world));
    am_mesh *copy;
    AM__TRY(am__copy_mesh(mesh, &copy));
    *place = malloc(sizeof **place);
    if (!*place) {
        free(copy);
        return am__fail_memory();
    }
    **place = am__place_at(copy, am_rank(world));
    (*place)->world = world;
    return AM_OK;
}

/* Binding fails in one group only, so the others must hear of it. */
static am_status bind_group(am_comm *world, am_comm *group, am_device device)
{
    struct am__control_gather gather = {.comm = world, .purpose = "place_init", .lenient = true};
    am_status status = am__control_gather(&gather, am_comm_bind(group, device));
    free(gather.answers);
    return status;
}

am_status am_place_init(am_comm *world, const am_mesh *given, const am_place **result)
{
    if (result)
        *result = NULL;
    AM__TRY(am__check_handle(world));
    am_mesh mesh = {0};
    am_place *place = NULL;
    am_status status = result ? new_place(world, given, &mesh, &place)
                              : am__fail(AM_ERR_ARGUMENT, "place is NULL");
    status = agree_on_shape(world, &mesh, status);
    for (am_axis axis = AM_AXIS_TP; place && axis <= AM_AXIS_DP && status == AM_OK; axis++) {
        struct am__axis_group members = am__axis_group_of(&mesh, place->rank, axis);
        status = am_comm_split(world, members.first, members.index, am__comm_along(place, axis));
        if (status == AM_OK)
            status = am_comm_set_name(*am__comm_along(place, axis), axis == AM_AXIS_TP   ? "tp"
                                                                    : axis == AM_AXIS_PP ? "pp"
                                                                                         : "dp");
        if (status == AM_OK && am__has_devices(&mesh))
            status = bind_group(world, *am__comm_along(place, axis), place->device);
    }
    if (status == AM_OK && result)
        *result = place;
    else
        am_place_destroy(place);
    return status;
}

void am_place_destroy(const am_place *place)
{
    if (!place)
        return;
    am_comm_destroy(place->tp);
    am_comm_destroy(place->pp);
    am_comm_destroy(place->dp);
    free((void *)place->mesh);
    free((void *)place);
}
