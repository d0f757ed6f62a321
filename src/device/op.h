/* A call that a device's back end carries out. Ranks check and match it as any other, but move no
 * data; then its task leaves their hands unfinished. */
#pragma once

#include "coll/args.h"
#include "device/backend.h"

struct am__device_op {
    struct am__task *task;
    bool agreed; /* and not handed off yet */
    /* Takes the task once it would finish well. NULL: it only checks a call that has gone ahead. */
    void (*hand_off)(struct am__device_op *device_op);
    void *owner;
    struct am__node node; /* for the owner */
    struct am__device_job job;
};

/* With room for a job among `members`, in one allocation. */
struct am__device_op *am__device_op_create(struct am__task *task, int members);

/* These describe the job, but for its factors. A message is a broadcast between two members. */
void am__describe_collective_op(struct am__device_op *device_op, const struct am__coll_args *args);
void am__describe_message_op(struct am__device_op *device_op);
