/* Arithmetic on a mesh, which arranges ranks along tensor-, pipeline- and data-parallel axes. */
#pragma once

#include "allmesh/mesh.h"

/* Copies and checks a caller's mesh; no axis of the copy is 0. */
am_status am__read_mesh(const am_mesh *given, am_mesh *mesh);

/* Of a mesh that has been read: one block for free(), with its arrays. */
am_status am__copy_mesh(const am_mesh *mesh, am_mesh **result);

am_status am__check_axis(am_axis axis);
am_status am__check_rank(const am_mesh *mesh, int rank);

/* The ranks along one axis through a rank: `size` of them, `stride` apart, from `first`. That rank
 * is the one at `index`. */
struct am__axis_group {
    int first, stride, size, index;
};

/* These need a mesh that has been read, and a valid rank and axis. */
struct am__axis_group am__axis_group_of(const am_mesh *mesh, int rank, am_axis axis);
am_place am__place_at(const am_mesh *mesh, int rank); /* points at the mesh; no communicators */

static inline am_comm **am__comm_along(am_place *place, am_axis axis)
{
    return axis == AM_AXIS_TP   ? &place->tp
           : axis == AM_AXIS_PP ? &place->pp
           : axis == AM_AXIS_DP ? &place->dp
                                : &place->world;
}

bool am__has_devices(const am_mesh *mesh); /* other than the CPU, and not just described */
