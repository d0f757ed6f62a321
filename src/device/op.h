/* A device op is a call that a device's backend carries out: its task, and its description for
 * the backend. */
#pragma once

#include "device/backend.h"
#include "task/task.h"

struct am__device_op {
    struct am__task *task;
    void *owner;          /* the communicator */
    struct am__node node; /* in a device worker's queue, or among the deferred checks */
    int64_t timeout;
    struct am__op_desc desc;
};

static inline void am__whole_range(struct am__view_range *range, struct am__layout *layout)
{
    layout->staging = NULL; /* the backend addresses it directly */
    am__view_of(&range->view, layout);
    range->length = layout->bytes;
}
