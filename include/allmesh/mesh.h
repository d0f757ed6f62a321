/* The device mesh: tensor-parallel ranks, by pipeline stages, by data-parallel replicas.
 *
 *     rank = tp_rank + tp * (pp_rank + pp * dp_rank)
 *
 * A mesh is a plain value; only am_place_init needs a communicator. */
#ifndef ALLMESH_MESH_H
#define ALLMESH_MESH_H

#include "device.h"
#include "split.h"

#define AM_NO_RANK (-2) /* not AM_ANY_SOURCE, so that receiving from it is an error */

typedef struct am_mesh {
    size_t struct_size;              /* sizeof(am_mesh) */
    int tp, pp, dp;                  /* 0 means 1 */
    const am_device *devices;        /* optional, by rank; default: this host's CPU */
    const am_device_info *described; /* optional, by rank: a machine that need not be this one */
} am_mesh;

typedef struct am_coords {
    int tp, pp, dp;
} am_coords;

/* A rank's group along an axis is the ranks whose other coordinates equal its own. */
typedef enum am_axis { AM_AXIS_TP = 1, AM_AXIS_PP, AM_AXIS_DP, AM_AXIS_ALL } am_axis;

typedef struct am_stage {
    int index;
    bool first, last;
    int previous, next; /* the mesh's ranks in the neighbouring stages, or AM_NO_RANK */
} am_stage;

/* Both are 0 for an invalid mesh or axis. */
AM_API int am_mesh_size(const am_mesh *mesh);
AM_API int am_mesh_axis_size(const am_mesh *mesh, am_axis axis);

AM_API am_status am_mesh_rank(const am_mesh *mesh, am_coords coords, int *rank);
AM_API am_status am_mesh_coords(const am_mesh *mesh, int rank, am_coords *coords);

/* The rank's group, in order; `members` has room for am_mesh_axis_size ranks. */
AM_API am_status am_mesh_members(const am_mesh *mesh, int rank, am_axis axis, int *members);

AM_API am_status am_mesh_stage(const am_mesh *mesh, int rank, am_stage *stage);

/* The layers of the rank's stage. `split` may be NULL, and has a count or weight per stage. */
AM_API am_status am_mesh_layers(const am_mesh *mesh, int rank, size_t layers, const am_split *split,
                                am_range *range);

/* The rank's entry in mesh->described, or else what this machine says of its device. */
AM_API am_status am_mesh_device(const am_mesh *mesh, int rank, am_device_info *info);

/* One rank's state. The library makes it, and may add fields at its end. */
typedef struct am_place {
    const am_mesh *mesh; /* a copy, in which an axis that was given as 0 is 1 */
    int rank;
    am_coords coords;
    am_stage stage;
    am_device device;
    am_comm *world;
    am_comm *tp, *pp, *dp; /* its groups; its rank in each is that coordinate */
} am_place;

/* Collective over `world`, which must have the mesh's size; all ranks must pass the same shape.
 * If the mesh has `devices` other than CPUs, and is not `described`, the three groups are bound. */
AM_API am_status am_place_init(am_comm *world, const am_mesh *mesh, const am_place **place);

/* Destroys the groups' communicators, but not `world`. NULL is fine. */
AM_API void am_place_destroy(const am_place *place);

#endif
