/* A communicator whose ranks' devices have collectives of their own.
 *
 * A call on such a device marks its stream when it is made, runs on a lane's stream once the ranks
 * have matched it, and joins its own stream when it is handed over. So a device only ever waits
 * for calls that were matched earlier, and no two can wait for each other. */
#pragma once

#include "device/worker.h"

struct am__binding {
    const struct am__backend *backend;
    am_device device;
    unsigned mode;
    const char *transport;
    am_comm *control; /* for the lanes, whose rounds must not mingle with the program's calls */

    /* Under the communicator's lock. */
    struct am__coll_args args; /* of a call that goes ahead of its check */
    struct am__node checks;    /* of such calls */
    int check_count;
    uint64_t last_held; /* the number of the latest collective that waits for its check */
    struct am__device_lane *all, *pairs[]; /* to each rank, and from it */
};

/* These need the lock. Claiming gives a task an errand if it is for the bound device, and returns
 * true if that has gone ahead, so that the task is not to be submitted. */
bool am__claim(am_comm *comm, struct am__task *task);
void am__reap_checks(am_comm *comm);

/* For the caller's thread, once a task with an errand has finished. */
void am__finish_device_op(am_comm *comm, struct am__task *task);

/* Until the calls that have been handed off have ended there, or failed. It may be unbound. */
void am__await_device(const am_comm *comm);

/* The first waits for the checks that are due, and the second for the device. */
void am__await_checks(am_comm *comm);
void am__unbind(am_comm *comm);
