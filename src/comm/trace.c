/* The public functions that mark layers and take traces. */
#include <stdlib.h>

#include "comm/control_gather.h"
#include "comm/run.h"
#include "trace/job.h"

am_status am_trace_start(am_comm *comm, size_t most_bytes)
{
    AM__TRY(am__check_handle(comm));
    return am__record_error(comm, am__tracer_start(comm->tracer, most_bytes, false));
}

am_status am_trace_stop(am_comm *comm)
{
    AM__TRY(am__check_handle(comm));
    am__tracer_stop(comm->tracer);
    return AM_OK;
}

am_status am_trace_save(am_comm *comm)
{
    AM__TRY(am__check_handle(comm));
    if (comm->tracer->job)
        am__trace_job_save(comm->tracer->job);
    return AM_OK;
}

am_status am_layer_begin(am_comm *comm, const char *name, int64_t index, uint64_t items_in)
{
    AM__TRY(am__check_handle(comm));
    return am__is_tracing(comm->tracer)
               ? am__record_error(comm, am__begin_layer(comm->tracer, name, index, items_in))
               : AM_OK;
}

am_status am_layer_end(am_comm *comm, uint64_t items_out)
{
    AM__TRY(am__check_handle(comm));
    return am__is_tracing(comm->tracer)
               ? am__record_error(comm, am__end_layer(comm->tracer, items_out))
               : AM_OK;
}

am_status am_layer_note(am_comm *comm, am_value_kind kind, const char *name, int64_t value)
{
    AM__TRY(am__check_handle(comm));
    return am__is_tracing(comm->tracer)
               ? am__record_error(comm, am__note_value(comm->tracer, kind, name, value))
               : AM_OK;
}

am_status am_trace_export(am_comm *comm, void **rows, size_t *bytes)
{
    AM__TRY(am__check_handle(comm));
    if (!rows || !bytes)
        return am__record_error(comm, am__fail(AM_ERR_ARGUMENT, "rows or bytes is NULL"));
    return am__record_error(
        comm, am__export_rows(comm->tracer, comm->job_ranks, comm->link.size, rows, bytes));
}

static am_status gather_and_assemble(struct am__control_gather *gather, const void *own, char **all,
                                     am_trace **trace)
{
    am_comm *comm = gather->comm;
    const void *rows[AM_MAX_RANKS];
    size_t bytes[AM_MAX_RANKS], total = 0;
    for (int rank = 0; rank < comm->link.size; rank++)
        total += bytes[rank] = gather->answers[rank].number;
    *all = malloc(total + 1);
    AM__TRY(am__control_gather(gather, *all ? AM_OK : am__fail_memory()));

    struct am__task task;
    am__task_init(&task);
    task.purpose = gather->purpose;
    task.call = (am_call){.kind = AM_ALL_GATHER,
                          .in = am_vector(own, gather->own.number, AM_U8),
                          .out = am_vector(*all, total, AM_U8),
                          .split.counts = bytes};
    AM__TRY(am__run(comm, &task));
    total = 0;
    for (int rank = 0; rank < comm->link.size; total += bytes[rank++])
        rows[rank] = *all + total;
    am_status status = am_trace_assemble(rows, bytes, comm->link.size, trace);
    struct am__text error = {0}; /* which may be too long for the gather */
    am__append(&error, "%s", am__last_error());
    gather->lenient = true;
    am_status everywhere = am__control_gather(gather, status);
    return status == AM_OK
               ? everywhere
               : am__record_error(comm, am__fail(status, "%s: %s", gather->purpose, error.chars));
}

am_status am_trace_take(am_comm *comm, am_trace **trace)
{
    if (trace)
        *trace = NULL;
    AM__TRY(am__check_handle(comm));
    void *own = NULL;
    char *all = NULL;
    size_t bytes = 0;
    am_status status =
        trace ? am__export_rows(comm->tracer, comm->job_ranks, comm->link.size, &own, &bytes)
              : am__fail(AM_ERR_ARGUMENT, "trace is NULL");
    if (status != AM_OK) /* the other ranks have given up theirs, and the next taking must match */
        am__skip_rows(comm->tracer);
    struct am__control_gather gather = {.comm = comm, .purpose = "trace_take", .own.number = bytes};
    status = am__control_gather(&gather, status);
    if (status == AM_OK)
        status = gather_and_assemble(&gather, own, &all, trace);
    if (status != AM_OK && trace) {
        am_trace_destroy(*trace);
        *trace = NULL;
    }
    free(gather.answers);
    free(all);
    free(own);
    return status;
}
