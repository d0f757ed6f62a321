#include "task/task.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/op.h"

void am__task_init(struct am__task *task)
{
    task->purpose = NULL;
    task->salt = task->kernels = task->whole_bytes = 0;
    task->device_op = NULL;
    task->trace.entered = 0;
    task->trace.sent = NULL;
    task->header_posted = task->finished = false;
    task->status = AM_OK;
    task->message = NULL;
    task->quiet_since = 0;
    am__list_init(&task->unfinished);
    am__list_init(&task->queued);
}

void am__task_release(struct am__task *task)
{
    if (task->trace.sent != task->trace.few)
        free(task->trace.sent);
    task->trace.sent = NULL;
}

void am__task_set_error(struct am__task *task, am_status status)
{
    free(task->message);
    task->message = strdup(am__last_error());
    task->status = status;
}

void am__task_finish(struct am__task *task, am_status status)
{
    if (status != AM_OK)
        am__task_set_error(task, status);
    am__list_remove(&task->unfinished);
    am__list_remove(&task->queued);
    struct am__device_op *device_op = task->device_op;
    if (AM__UNLIKELY(device_op) && device_op->agreed && status == AM_OK) {
        device_op->agreed = false;
        device_op->hand_off(device_op);
    } else {
        task->finished = true;
    }
}

am_status am__task_error(const struct am__task *task)
{
    return am__fail(task->status, "%s",
                    task->message ? task->message : am_status_text(task->status));
}

void am__task_title(const struct am__task *task, char title[AM__CALL_NAME_BYTES])
{
    const char *label = task->call.label;
    int length =
        snprintf(title, AM__CALL_NAME_BYTES, "%s #%" PRIu64, task->stats.name, task->stats.number);
    if (label && *label)
        snprintf(title + length, AM__CALL_NAME_BYTES - (size_t)length, " \"%.*s\"",
                 AM__CALL_NAME_BYTES - length - (int)sizeof " \"\"", label);
}

void am__task_report(const struct am__task *task, struct am__link *link, am_status status)
{
    char title[AM__CALL_NAME_BYTES];
    am__task_title(task, title);
    am__report_failure(link, status, am__next_collective(link), title, am__task_id(task));
}
