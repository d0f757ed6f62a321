/* A watcher is a thread that follows a communicator's work on a device after the calls have
 * returned. It fails the communicator at a death or a deadline, and aborts the backend once the
 * communicator has failed. */
#pragma once

#include "device/queue.h"

struct am__device_watcher {
    struct am__device_context *context; /* NULL until it has started */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stopping, aborted;
    int64_t moved, timeout, next_liveness_check;
    unsigned enqueued;
};

am_status am__watcher_start(struct am__device_watcher *watcher, struct am__device_context *context);
/* Both wait until the work has ended or has been aborted. */
void am__watcher_drain(struct am__device_watcher *watcher);
void am__watcher_stop(struct am__device_watcher *watcher);
