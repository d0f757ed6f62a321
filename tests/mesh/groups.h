/* What the group's tests share. */
#pragma once

#include "support/calls.h"
#include "support/job.h"

/* A row whose function gets a process of its own, with a watchdog, in which any thread may fail a
 * check. The job's one rank only tells the round. */
#define ALONE(function, count) \
    JOB_ROW(#function, .run = (function), .sizes = {1}, .rounds = (count), .unjoined = true)

static inline am_group *new_group(int tp, int pp, int dp, bool workers)
{
    am_group *group = NULL;
    am_mesh mesh = {.struct_size = sizeof mesh, tp, pp, dp};
    am_group_config config = {.struct_size = sizeof config, .mesh = &mesh, .workers = workers};
    CHECK_OK(am_group_create(&config, &group));
    return group;
}

static inline const am_place *place_of(am_group *group, int rank)
{
    const am_place *place = NULL;
    CHECK_OK(am_group_place(group, rank, &place));
    return place;
}
