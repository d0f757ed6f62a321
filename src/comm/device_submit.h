/* Calls on a communicator that am_comm_bind has bound to devices with a backend.
 *
 * The ranks check such a call on the host as any other, so a device only ever waits for calls that
 * all have made. Then the caller's thread enqueues it on the caller's stream. A posted call has no
 * such thread, so the enqueuing thread puts it on a stream of the backend's. */
#pragma once

#include "comm/comm.h"
#include "device/watcher.h"

struct am__device_state {
    struct am__device_context context;
    am_device device;
    const char *transport; /* NULL unless all is set up */
    am_comm *comm;
    am_comm *control; /* for the backend, whose exchanges must not mix with the program's calls */
    am_comm *closing; /* for its last exchange, which may fail while other ranks go on */
    struct am__device_queue own_queue; /* unless it shares its GPU's */
    struct am__device_watcher watcher;

    /* The enqueuing thread's, under the communicator's lock. */
    pthread_t thread;
    pthread_cond_t changed;
    struct am__node posted; /* ops that the ranks have agreed on */
    bool stopping;
};

/* These need the lock, which all but the first may drop for a while. Submitting is for a call with
 * a device's tensors, also if `comm` is not bound. It gives the task a device op, or leaves it to
 * be staged. */
void am__device_submit(am_comm *comm, struct am__task *task);
void am__enqueue_blocking_call(am_comm *comm, struct am__task *task);
/* Once a GPU has graphs: after the post, the program may end a capture or replay one unseen. */
void am__await_enqueuing(am_request *request);

/* Without the lock, once a task with a device op has finished. */
void am__finish_device_op(am_comm *comm, struct am__task *task);

void *am__enqueue_posted_calls(void *device_state);

/* Waits until the calls that are agreed on have ended or failed. `comm` need not be bound. */
void am__device_drain(am_comm *comm);

/* Waits for the device. */
void am__unbind(am_comm *comm);
