/* A whole mesh in one process. Its ranks are driven by the program's own threads, by the group's
 * workers, or all at once by one coordinating thread. am_error(NULL) explains a failure. */
#ifndef ALLMESH_GROUP_H
#define ALLMESH_GROUP_H

#include "call.h"
#include "comm.h"
#include "mesh.h"

typedef struct am_group am_group;

typedef struct am_group_config {
    size_t struct_size;        /* sizeof(am_group_config) */
    const am_mesh *mesh;       /* default: one rank */
    const am_options *options; /* optional, for every communicator */
    bool workers;              /* start a thread for each rank */
    bool unpinned;             /* by default workers get CPUs of their own, if there are enough */
} am_group_config;

/* Copies the configuration, and all that it points to. */
AM_API am_status am_group_create(const am_group_config *config, am_group **group);

/* Ends the workers, and fails all calls on the group and its communicators with AM_ERR_CLOSED,
 * those in progress too. Any thread may call it, any number of times. */
AM_API void am_group_close(am_group *group);
AM_API bool am_group_is_closed(const am_group *group);

/* Closes and frees, once no other thread uses the group or its communicators. NULL is fine. */
AM_API void am_group_destroy(am_group *group);

/* These still work after closing. In the mesh, an axis that was given as 0 is 1. */
AM_API const am_group_config *am_group_get_config(const am_group *group);
AM_API const am_mesh *am_group_mesh(const am_group *group);
AM_API int am_group_size(const am_group *group);
AM_API const char *am_group_backend(const am_group *group); /* "memory", or as am_comm_backend */

/* A rank's state, for the thread that acts as that rank. The group owns it. */
AM_API am_status am_group_place(am_group *group, int rank, const am_place **place);

/* For each rank's thread: all-reduce in place over the rank's tensor-parallel group. */
AM_API am_status am_group_all_reduce(am_group *group, int rank, const am_tensor *tensor, am_op op);

/* Fails the communicators of every place, and those split from them, so no rank is left waiting.
 * `reason` may be NULL. */
AM_API void am_group_abort(am_group *group, const char *reason);

/* Runs the function on every worker, and waits for all. The first that returns a failure aborts
 * the group, and its status is the result. */
typedef am_status am_rank_function(const am_place *place, void *context);
AM_API am_status am_group_run(am_group *group, am_rank_function *function, void *context);

/* For one coordinating thread: makes a collective on all ranks, in each group along `axis`.
 * ins[r] and outs[r] are the tensors of the mesh's rank r. With NULL `outs` the call works in
 * place; with NULL `ins` it reads call->in, such as a tensor from outside the group to broadcast.
 * The call's root counts along the axis, its arrays of counts hold one row for each of the mesh's
 * ranks, its stream and its parts are NULL or arrays of each rank's, and its statistics are rank
 * 0's. */
AM_API am_status am_group_call(am_group *group, am_axis axis, const am_call *call,
                               const am_tensor *ins, const am_tensor *outs);

#endif
