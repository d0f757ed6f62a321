#include "mesh/mesh.h"

#include <limits.h>
#include <stdlib.h>

#include "util/sized.h"

am_status am__read_mesh(const am_mesh *given, am_mesh *mesh)
{
    AM__CHECK_ARG(given, "the mesh is NULL");
    AM__TRY(
        am__read_sized(mesh, sizeof *mesh, AM__SIZE_THROUGH(am_mesh, described), given, "am_mesh"));
    AM__CHECK_ARG(mesh->tp >= 0 && mesh->pp >= 0 && mesh->dp >= 0,
                  "the mesh, tp %d x pp %d x dp %d, has a negative axis", mesh->tp, mesh->pp,
                  mesh->dp);
    mesh->tp += !mesh->tp;
    mesh->pp += !mesh->pp;
    mesh->dp += !mesh->dp;
    AM__CHECK_ARG((int64_t)mesh->tp * mesh->pp <= INT_MAX / mesh->dp,
                  "the mesh, tp %d x pp %d x dp %d, has over %d ranks", mesh->tp, mesh->pp,
                  mesh->dp, INT_MAX);
    return AM_OK;
}

am_status am__copy_mesh(const am_mesh *mesh, am_mesh **result)
{
    size_t ranks = (size_t)am_mesh_size(mesh);
    size_t described = mesh->described ? ranks * sizeof *mesh->described : 0;
    size_t devices = mesh->devices ? ranks * sizeof *mesh->devices : 0;
    am_mesh *copy = *result = malloc(sizeof *copy + described + devices);
    AM__CHECK_ALLOC(copy);
    char *arrays = (char *)(copy + 1);
    *copy = *mesh;
    copy->struct_size = sizeof *copy;
    if (described)
        copy->described = memcpy(arrays, mesh->described, described);
    if (devices)
        copy->devices = memcpy(arrays + described, mesh->devices, devices);
    return AM_OK;
}

am_status am__check_axis(am_axis axis)
{
    AM__CHECK_ARG(axis >= AM_AXIS_TP && axis <= AM_AXIS_ALL, "there is no axis %d", (int)axis);
    return AM_OK;
}

am_status am__check_rank(const am_mesh *mesh, int rank)
{
    AM__CHECK_ARG(rank >= 0 && rank < mesh->tp * mesh->pp * mesh->dp,
                  "there is no rank %d in a mesh of tp %d x pp %d x dp %d", rank, mesh->tp,
                  mesh->pp, mesh->dp);
    return AM_OK;
}

struct am__axis_group am__axis_group_of(const am_mesh *mesh, int rank, am_axis axis)
{
    const int sizes[] = {0, mesh->tp, mesh->pp, mesh->dp, mesh->tp * mesh->pp * mesh->dp};
    const int strides[] = {0, 1, mesh->tp, mesh->tp * mesh->pp, 1};
    int index = rank / strides[axis] % sizes[axis];
    return (struct am__axis_group){rank - index * strides[axis], strides[axis], sizes[axis], index};
}

am_place am__place_at(const am_mesh *mesh, int rank)
{
    int stage = am__axis_group_of(mesh, rank, AM_AXIS_PP).index;
    bool first = stage == 0, last = stage == mesh->pp - 1;
    return (am_place){
        .mesh = mesh,
        .rank = rank,
        .coords = {rank % mesh->tp, stage, am__axis_group_of(mesh, rank, AM_AXIS_DP).index},
        .stage = {stage, first, last, first ? AM_NO_RANK : rank - mesh->tp,
                  last ? AM_NO_RANK : rank + mesh->tp},
        .device = mesh->described ? mesh->described[rank].device
                  : mesh->devices ? mesh->devices[rank]
                                  : (am_device){AM_DEVICE_CPU, 0},
    };
}

/* What every query about one rank starts with. */
static am_status read_query(const am_mesh *given, int rank, const void *result, am_mesh *mesh)
{
    AM__TRY(am__read_mesh(given, mesh));
    AM__TRY(am__check_rank(mesh, rank));
    return result ? AM_OK : am__fail(AM_ERR_ARGUMENT, "the result is NULL");
}

int am_mesh_axis_size(const am_mesh *given, am_axis axis)
{
    am_mesh mesh;
    if (am__read_mesh(given, &mesh) != AM_OK || am__check_axis(axis) != AM_OK)
        return 0;
    return am__axis_group_of(&mesh, 0, axis).size;
}

int am_mesh_size(const am_mesh *mesh)
{
    return am_mesh_axis_size(mesh, AM_AXIS_ALL);
}

am_status am_mesh_rank(const am_mesh *given, am_coords at, int *rank)
{
    am_mesh mesh;
    AM__TRY(read_query(given, 0, rank, &mesh));
    AM__CHECK_ARG(at.tp >= 0 && at.tp < mesh.tp && at.pp >= 0 && at.pp < mesh.pp && at.dp >= 0 &&
                      at.dp < mesh.dp,
                  "(%d, %d, %d) is outside a mesh of tp %d x pp %d x dp %d", at.tp, at.pp, at.dp,
                  mesh.tp, mesh.pp, mesh.dp);
    *rank = at.tp + mesh.tp * (at.pp + mesh.pp * at.dp);
    return AM_OK;
}

am_status am_mesh_coords(const am_mesh *given, int rank, am_coords *coords)
{
    am_mesh mesh;
    AM__TRY(read_query(given, rank, coords, &mesh));
    *coords = am__place_at(&mesh, rank).coords;
    return AM_OK;
}

am_status am_mesh_members(const am_mesh *given, int rank, am_axis axis, int *members)
{
    am_mesh mesh;
    AM__TRY(read_query(given, rank, members, &mesh));
    AM__TRY(am__check_axis(axis));
    struct am__axis_group group = am__axis_group_of(&mesh, rank, axis);
    for (int i = 0; i < group.size; i++)
        members[i] = group.first + i * group.stride;
    return AM_OK;
}

am_status am_mesh_stage(const am_mesh *given, int rank, am_stage *stage)
{
    am_mesh mesh;
    AM__TRY(read_query(given, rank, stage, &mesh));
    *stage = am__place_at(&mesh, rank).stage;
    return AM_OK;
}

am_status am_mesh_layers(const am_mesh *given, int rank, size_t layers, const am_split *split,
                         am_range *range)
{
    am_mesh mesh;
    AM__TRY(read_query(given, rank, range, &mesh));
    return am_split_range(split, layers, mesh.pp, am__place_at(&mesh, rank).stage.index, range);
}

bool am__has_devices(const am_mesh *mesh)
{
    for (int rank = 0; mesh->devices && !mesh->described && rank < mesh->tp * mesh->pp * mesh->dp;
         rank++)
        if (mesh->devices[rank].kind != AM_DEVICE_CPU)
            return true;
    return false;
}

am_status am_mesh_device(const am_mesh *given, int rank, am_device_info *info)
{
    am_mesh mesh;
    AM__TRY(read_query(given, rank, info, &mesh));
    if (mesh.described) {
        *info = mesh.described[rank];
        return AM_OK;
    }
    return am_device_describe(am__place_at(&mesh, rank).device, info);
}
