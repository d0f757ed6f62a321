#include "comm/control_gather.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/request.h"

am_status am__control_gather(struct am__control_gather *poll, am_status status)
{
    am_comm *comm = poll->comm;
    size_t ranks = (size_t)comm->link.size;
    struct am__task task;
    am__task_init(&task);
    task.purpose = poll->purpose;
    if (!poll->answers)
        poll->answers = calloc(ranks, sizeof *poll->answers);
    if (!poll->answers)
        am__task_set_error(&task, am__fail(AM_ERR_MEMORY, "out of memory"));
    else if (status == AM_ERR_ARGUMENT && !poll->lenient)
        am__task_set_error(&task, status);

    poll->own.status = status;
    snprintf(poll->own.complaint, sizeof poll->own.complaint, "%s",
             status == AM_OK ? "" : am__last_error());
    am_dtype answer = AM_OPAQUE(sizeof poll->own);
    task.call = (am_call){.kind = AM_ALL_GATHER,
                          .timeout = poll->timeout,
                          .in = am_vector(&poll->own, 1, answer),
                          .out = am_vector(poll->answers, ranks, answer)};
    AM__TRY(am__run(comm, &task));
    poll->number = task.stats.number;
    for (size_t rank = 0; poll->answers && rank < ranks; rank++)
        if (poll->answers[rank].status != AM_OK)
            return am__record_error(comm,
                                    am__fail(poll->answers[rank].status, "%s: on rank %zu, %s",
                                             poll->purpose, rank, poll->answers[rank].complaint));
    return AM_OK;
}
