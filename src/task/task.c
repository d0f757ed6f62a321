#include "task/task.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void am__task_release(struct am__task *task)
{
    if (task->trace.sent != task->trace.few)
        free(task->trace.sent);
    task->trace.sent = NULL;
}

void am__task_set_error(struct am__task *task, am_status status)
{
    if (status == AM_OK)
        return;
    free(task->error);
    task->error = strdup(am__last_error());
    task->status = status;
}

void am__task_finish(struct am__task *task, am_status status)
{
    am__task_set_error(task, status);
    am__list_remove(&task->unfinished);
    am__list_remove(&task->queued);
    am__list_remove(&task->deadline.node);
    if (am__task_hand_off(task, task->device.agreed && task->status == AM_OK))
        return;
    task->finished = true;
    if (task->request)
        task->on_finish(task->request);
}

am_status am__task_error(const struct am__task *task)
{
    return am__fail(task->status, "%s", task->error ? task->error : am_status_text(task->status));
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
