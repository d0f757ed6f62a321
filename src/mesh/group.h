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
    _Atomic bool driven; /* am_group_run or am_group_call is using every rank */
    struct am__workers *workers;
    am_place places[];
};

am_status am__check_group(const am_group *group);

/* Claims all ranks for one caller, who then clears `driven`. */
am_status am__drive_group(am_group *group);
