/* A device worker is a thread that owns one device communicator of a backend. It enqueues device
 * ops on it in order, queries until they have ended, and aborts them if the communicator fails.
 * Only it calls NCCL, which may block, and which cannot be aborted while another thread is inside
 * it. */
#pragma once

#include <pthread.h>

#include "device/op.h"

/* What a communicator's workers share. The callbacks get `comm`, and run on their threads. */
struct am__device_context {
    const struct am__backend *backend;
    am_device device;
    unsigned mode;
    struct am__link *link;
    pthread_mutex_t *lock; /* the communicator's, which guards its tasks */
    void *comm;
    void (*unlock)(void *comm); /* also reports the deferred checks that have failed */
    /* Runs an all-to-all, or a send together with a receive, apart from the program's calls. */
    am_status (*run_control_call)(void *comm, am_call *call);
};

/* Whom a worker serves: all ranks, or the messages from one rank to another. */
struct am__device_ranks {
    bool all;
    int sender, receiver;
};

struct am__device_worker;

/* `timeout` is for opening. The context must outlive the worker. */
am_status am__device_worker_start(const struct am__device_context *context,
                                  struct am__device_ranks ranks, int64_t timeout,
                                  struct am__device_worker **result);

/* Waits until the device communicator is open. The transport is NULL if there is only staging. */
am_status am__device_worker_transport(struct am__device_worker *worker, const char **transport);

/* The op's task finishes once the op is enqueued. Draining waits until all ops have ended too. */
void am__device_worker_add(struct am__device_worker *worker, struct am__device_op *op);
void am__device_worker_drain(struct am__device_worker *worker);

/* It stops once its ops end or fail. That is collective, so stop all, then destroy them. */
void am__device_worker_stop(struct am__device_worker *worker);
void am__device_worker_destroy(struct am__device_worker *worker);
