/* A group: all ranks of a mesh in one process, each with a communicator for every axis. */
#pragma once

#include <stdatomic.h>

#include "allmesh/group.h"
#include "mesh/mesh.h"
#include "mesh/workers.h"

struct am_group {
    am_group_config config; /* points at the copies below */
    am_mesh *mesh;
    am_options options;

    int size;
    unsigned forks;
    struct am__abort_group *abort_group;
    _Atomic bool closed;
    _Atomic bool busy; /* am_group_run or am_group_call is using every rank */
    struct am__workers *workers;
    am_place places[];
};

am_status am__check_group(const am_group *group);

/* Claims all ranks for one caller, who then clears `busy`. */
am_status am__claim_group(am_group *group);
