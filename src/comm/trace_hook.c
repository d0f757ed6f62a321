#include "comm/trace_hook.h"

#include <stdlib.h>

#include "allmesh/device.h"
#include "comm/trace_job.h"

am_status am__attach_tracer(am_comm *comm, const am_comm *parent,
                            const struct am__subgroup *subgroup)
{
    int size = comm->link.size;
    comm->job_ranks = malloc((size_t)size * sizeof *comm->job_ranks);
    if (!comm->job_ranks)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    for (int rank = 0; rank < size; rank++)
        comm->job_ranks[rank] = parent ? parent->job_ranks[subgroup->parents[rank]] : rank;
    if (parent)
        atomic_fetch_add(&parent->tracer->holders, 1);
    comm->tracer = parent ? parent->tracer : am__tracer_create(comm->link.rank, size);
    return comm->tracer ? AM_OK : am__fail(AM_ERR_MEMORY, "out of memory");
}

void am__detach_tracer(am_comm *comm)
{
    struct am__tracer *tracer = comm->tracer;
    free(comm->job_ranks);
    comm->job_ranks = NULL;
    comm->tracer = NULL;
    if (!tracer || atomic_fetch_sub(&tracer->holders, 1) != 1)
        return;
    if (tracer->job)
        am__end_trace_job(tracer);
    am__tracer_destroy(tracer);
}

static enum am__call_class class_of(const struct am__task *task)
{
    const struct am__traits *traits = am__traits_of(task->call.kind);
    return task->purpose                         ? AM__INNER_CALL
           : am__is_message(task->call.kind)     ? AM__MESSAGE_CALL
           : traits->scatters && traits->gathers ? AM__EXCHANGE_CALL
                                                 : AM__COLLECTIVE_CALL;
}

void am__trace_task(am_comm *comm, struct am__task *task)
{
    struct am__task_trace *trace = &task->trace;
    size_t ranks = (size_t)comm->link.size;
    bool goes_at_once = !am__is_message(task->call.kind) && !comm->link.remote &&
                        am__list_empty(&comm->engine.queue);
    trace->entered = task->header_posted ? comm->fast_entered
                     : goes_at_once      ? AM__ONCE_POSTED
                                         : am__now();
    trace->matched = 0;
    trace->rows_received = trace->chunks_received = 0;
    trace->counted = false;
    if (am__is_message(task->call.kind))
        return;
    trace->sent = ranks <= AM__COUNT(trace->few) ? memset(trace->few, 0, ranks * sizeof *trace->few)
                                                 : calloc(ranks, sizeof *trace->sent);
}

void am__trace_post(am_comm *comm, struct am__task *task)
{
    am__count_call(comm->tracer, class_of(task));
    task->trace.counted = true;
}

static struct am__call_record record_of(const am_comm *comm, const am_stats *stats)
{
    return (struct am__call_record){
        .communicator = comm->link.desc.id,
        .number = stats->number,
        .bytes_sent = stats->bytes_sent,
        .bytes_received = stats->bytes_received,
        .name = stats->name,
        .algorithm = stats->algorithm,
        .peer = stats->peer < 0 ? -1 : comm->job_ranks[stats->peer],
        .participants = (int16_t)stats->participants,
    };
}

static void count_message(const struct am__task *task, struct am__call_record *record,
                          struct am__movement *movement)
{
    bool sends = task->call.kind == AM_SEND;
    const am_tensor *tensor = sends ? &task->call.in : &task->call.out;
    uint64_t rows = tensor->ndim ? tensor->shape[0] : 1;
    if (sends) {
        record->rows_sent = rows;
    } else if (task->stats.peer != movement->own) {
        movement->rows_received = rows;
        movement->chunks_received =
            task->stats.steps > 1 ? task->stats.steps - 1 : task->p2p.data.view.bytes > 0;
    }
}

/* Outside a layer there is nowhere to note these, which is no failure. */
static void count_device_work(am_comm *comm, const struct am__task *task)
{
    const am_stats *stats = &task->stats;
    bool is_native = strcmp(stats->link, am_comm_backend(comm)) == 0;
    int64_t bytes = (int64_t)(stats->bytes_sent + stats->bytes_received);
    am__note_value(comm->tracer, AM_VALUE_DEVICE_COUNTER, "calls", 1);
    am__note_value(comm->tracer, AM_VALUE_DEVICE_COUNTER, "kernels", (int64_t)task->device.kernels);
    am__note_value(comm->tracer, AM_VALUE_DEVICE_COUNTER,
                   is_native ? "device_bytes" : "staged_bytes", bytes);
}

void am__trace_end(am_comm *comm, struct am__task *task, int64_t blocked)
{
    struct am__task_trace *trace = &task->trace;
    struct am__call_record record = record_of(comm, &task->stats);
    struct am__movement movement = {comm->job_ranks, comm->link.size,      comm->link.rank,
                                    trace->sent,     trace->rows_received, trace->chunks_received};
    record.entered = trace->entered;
    record.end = am__now();
    record.matched = trace->matched == AM__AT_THE_END ? record.end : trace->matched;
    record.blocked = blocked ? blocked : record.end;
    record.status = (int16_t)task->status;
    if (task->status == AM_OK && (task->call.in.device.kind || task->call.out.device.kind))
        count_device_work(comm, task);
    if (task->call.label)
        am__copy_name(record.label, sizeof record.label, task->call.label);
    if (task->status == AM_OK && class_of(task) == AM__MESSAGE_CALL)
        count_message(task, &record, &movement);
    for (int rank = 0; trace->sent && rank < comm->link.size; rank++)
        record.rows_sent += rank == comm->link.rank ? 0 : trace->sent[rank].rows;
    am__record_call(comm->tracer, trace->counted ? AM__INNER_CALL : class_of(task), &record,
                    &movement);
    am__task_release(task);
}

void am__trace_fast_path(am_comm *comm, bool is_exchange, size_t rows)
{
    const struct am__link *link = &comm->link;
    struct am__call_record record = record_of(comm, &comm->last);
    struct am__movement movement = {comm->job_ranks, link->size, link->rank, NULL, 0, 0};
    struct am__sent sent[AM_MAX_RANKS];
    uint64_t peers = (uint64_t)link->size - 1;
    record.end = am__now();
    record.entered = record.blocked = comm->fast_entered;
    record.matched = comm->fast_matched ? comm->fast_matched : record.end;
    if (is_exchange) {
        for (int rank = 0; rank < link->size; rank++)
            sent[rank] = (struct am__sent){rows, record.bytes_sent / peers};
        movement.sent = sent;
        movement.rows_received = record.rows_sent = rows * peers;
        movement.chunks_received = rows ? peers : 0;
    }
    am__record_call(comm->tracer, is_exchange ? AM__EXCHANGE_CALL : AM__COLLECTIVE_CALL, &record,
                    &movement);
}
