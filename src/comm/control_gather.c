#include "comm/control_gather.h"

#include <stdlib.h>

#include "comm/run.h"

am_status am__control_gather(struct am__control_gather *gather, am_status status)
{
    am_comm *comm = gather->comm;
    size_t ranks = (size_t)comm->link.size;
    struct am__task task;
    am__task_init(&task);
    task.purpose = gather->purpose;
    if (!gather->answers)
        gather->answers = calloc(ranks, sizeof *gather->answers);
    if (!gather->answers)
        am__task_set_error(&task, am__fail_memory());
    else if (status == AM_ERR_ARGUMENT && !gather->lenient)
        am__task_set_error(&task, status);

    am__outcome_set(&gather->own, status);
    am_dtype answer = AM_OPAQUE(sizeof gather->own);
    task.call = (am_call){.kind = AM_ALL_GATHER,
                          .timeout = gather->timeout,
                          .in = am_vector(&gather->own, 1, answer),
                          .out = am_vector(gather->answers, ranks, answer)};
    AM__TRY(am__run(comm, &task));
    gather->number = task.stats.number;
    for (int rank = 0; gather->answers && rank < comm->link.size; rank++)
        if ((status = am__outcome_of_rank(&gather->answers[rank], rank)) != AM_OK)
            return am__record_error(comm, am__in_context(status, "%s", gather->purpose));
    return AM_OK;
}
