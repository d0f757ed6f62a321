/* A call that a device's backend carries out: its task, and the job that describes it to the
 * backend. */
#pragma once

#include "device/backend.h"
#include "task/task.h"

struct am__device_op {
    struct am__task *task;
    void *owner;
    struct am__node node; /* for the owner */
    struct am__device_job job;
};

/* With room for a job among `members`, in one allocation. */
struct am__device_op *am__device_op_create(struct am__task *task, int members);

void am__take_whole(struct am__piece *piece, struct am__layout *layout);

/* A message is a broadcast between two members. */
void am__describe_message_op(struct am__device_op *op);
