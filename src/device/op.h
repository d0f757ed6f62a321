/* A device op is a call that a device's backend carries out: its task, and its description for
 * the backend. */
#pragma once

#include "device/backend.h"
#include "task/task.h"

/* One rank's end of a backend's communicator. */
struct am__device_context {
    const struct am__backend *backend;
    void *handle;
    struct am__link *link;
    struct am__device_queue *queue;

    /* For the watcher. */
    _Atomic int64_t timeout; /* of the latest op */
    _Atomic int enqueuers;   /* threads that wait for an op to be enqueued */
    _Atomic unsigned enqueued;
};

struct am__device_op {
    struct am__task *task;
    struct am__device_context *context;
    int64_t timeout;
    bool agreed;
    struct am__node posted; /* among those that wait for the enqueuing thread */
    struct am__op_desc desc;

    /* Under the queue's lock. */
    struct am__node queued;
    enum {
        AM__OP_UNCHECKED,
        AM__OP_CHECKED,
        AM__OP_ENQUEUING,
        AM__OP_ENQUEUED,
        AM__OP_FAILED
    } state;
};

static inline void am__whole_range(struct am__view_range *range, struct am__layout *layout)
{
    layout->staging = NULL; /* the backend addresses it directly */
    am__view_of(&range->view, layout);
    range->length = layout->bytes;
}
