/* Calls on a communicator that am_comm_bind has bound to devices with a backend.
 *
 * A call on the bound device records its stream when it is made. The ranks check it on the host as
 * any other, and then hand it to a device worker, which enqueues it on a stream of its own. When
 * the call returns, its stream is made to wait for that. So a device only ever waits for calls that
 * were matched earlier, and no two can wait for each other.
 *
 * In the mode "check-later" a collective is enqueued first, and a deferred check follows it. */
#pragma once

#include "comm/comm.h"
#include "device/worker.h"

struct am__device_state {
    struct am__device_context context;
    const char *transport;
    am_comm *control; /* for the workers, whose exchanges must not mix with the program's calls */

    /* Under the communicator's lock. */
    struct am__coll_args args; /* of a call whose check is deferred */
    struct am__node checks;    /* deferred, in order */
    int check_count;
    uint64_t last_held; /* the number of the latest collective that waits for its check */
    struct am__device_worker *workers[]; /* for collectives; then to and from each rank */
};

/* These need the lock. Submitting gives a task a device op if it is for the bound device. It
 * returns true if it has deferred the check, so that the task must not go to the engine. */
bool am__device_submit(am_comm *comm, struct am__task *task);
void am__reap_deferred_checks(am_comm *comm);

/* For the caller's thread, once a task with a device op has finished. */
void am__finish_device_op(am_comm *comm, struct am__task *task);

/* Waits until the ops that the workers have got have ended or failed. `comm` need not be bound. */
void am__device_drain(const am_comm *comm);

void am__await_deferred_checks(am_comm *comm);

/* Waits for the device. */
void am__unbind(am_comm *comm);
