#include "comm/trace_hook.h"

#include <stdlib.h>

#include "allmesh/device.h"
#include "comm/control_gather.h"
#include "trace/job.h"

#define COLLECTION_TIMEOUT (30 * AM__SECOND) /* at the end, for ranks that are still at work */

am_status am__attach_tracer(am_comm *comm, const am_comm *parent, const int *ranks)
{
    int size = comm->link.size;
    comm->job_ranks = malloc((size_t)size * sizeof *comm->job_ranks);
    AM__CHECK_ALLOC(comm->job_ranks);
    for (int rank = 0; rank < size; rank++)
        comm->job_ranks[rank] = parent ? parent->job_ranks[ranks[rank]] : rank;
    if (parent)
        atomic_fetch_add(&parent->tracer->references, 1);
    comm->tracer = parent ? parent->tracer : am__tracer_create(comm->link.rank, size);
    return comm->tracer ? AM_OK : am__fail_memory();
}

void am__detach_tracer(am_comm *comm)
{
    struct am__tracer *tracer = comm->tracer;
    free(comm->job_ranks);
    comm->job_ranks = NULL;
    comm->tracer = NULL;
    if (!tracer || atomic_fetch_sub(&tracer->references, 1) != 1)
        return;
    if (tracer->job)
        am__trace_job_end(tracer->job);
    am__tracer_destroy(tracer);
}

/* Groups of one job that know no common parent must not write to one file. */
static int group_of(const am_comm *comm)
{
    return comm->shown_ranks ? comm->shown_ranks[0] : -1;
}

am_status am__trace_threads(am_comm **comms, int size)
{
    const char *setting = am__setting("ALLMESH_TRACE");
    if (!setting)
        return AM_OK;
    struct am__trace_file *file = NULL;
    int64_t now = am__now();
    struct am__trace_part part = {.clock.own = {now, now}};
    am_status status = am__trace_file_create(setting, group_of(comms[0]), 0, size, &file);
    for (int rank = 0; rank < size && status == AM_OK; rank++) {
        part.tracer = comms[rank]->tracer;
        status = am__trace_job_begin(file, &part, (struct am__collector){0});
    }
    am__trace_file_release(file);
    return status;
}

/* Collective. `origin` is the job's time 0, by rank 0's clock. */
static am_status begin_collecting(am_comm *comm, struct am__trace_file *file, int64_t origin)
{
    struct am__collector collector = {NULL, am_send, am_recv, am_comm_destroy};
    struct am__trace_part part = {comm->tracer, .clock.own = {origin, origin}};
    AM__TRY(am_comm_split(comm, 0, 0, &collector.comm));
    am__detach_tracer(collector.comm); /* its calls are not the program's */
    am_status status = am__attach_tracer(collector.comm, NULL, NULL);
    if (status == AM_OK)
        status = comm->link.rank ? am__sync_clock(&collector, &part, false)
                                 : am__serve_ranks(&collector, &part, NULL);
    if (status == AM_OK) /* so that no rank starts late on this account */
        status = am_barrier(collector.comm);
    if (collector.comm->settings.timeout > COLLECTION_TIMEOUT)
        collector.comm->settings.timeout = COLLECTION_TIMEOUT;
    if (status == AM_OK)
        status = am__trace_job_begin(file, &part, collector);
    if (!comm->tracer->job)
        am_comm_destroy(collector.comm);
    return status;
}

am_status am__trace_process(am_comm *comm)
{
    const char *setting = am__setting("ALLMESH_TRACE");
    if (!setting || comm->link.size == 1)
        return am__trace_threads(&comm, 1);
    struct am__trace_file *file = NULL;
    am_status status =
        am__trace_file_create(setting, group_of(comm), comm->link.rank, comm->link.size, &file);
    struct am__trace_metadata own = file ? file->metadata : (struct am__trace_metadata){0};
    /* Named so that ranks without the setting, which are in another call, can tell the cause. */
    struct am__control_gather gather = {
        .comm = comm,
        .purpose = "the set-up of ALLMESH_TRACE",
        .lenient = true,
        .own.words = {own.job, (uint64_t)own.started, (uint64_t)am__now()}};
    status = am__control_gather(&gather, status);
    if (status == AM_OK && file) {
        const uint64_t *first = gather.answers[0].words;
        file->metadata = (struct am__trace_metadata){first[0], (int64_t)first[1], own.ranks};
        status = begin_collecting(comm, file, (int64_t)first[2]);
    }
    am__trace_file_release(file);
    free(gather.answers);
    comm->engine.started = 0;
    return status;
}

am_status am__trace_within(am_comm *comm, const am_comm *parent, const int *ranks)
{
    am__detach_tracer(comm);
    AM__TRY(am__attach_tracer(comm, parent, ranks));
    struct am__control_gather gather = {.comm = comm,
                                        .purpose = "joining within a parent",
                                        .own.id = am__draw_id(comm->tracer->rank)};
    comm->trace_id = gather.own.id; /* for this one call, which so matches no other rank's */
    am_status status = am__control_gather(&gather, AM_OK);
    if (status == AM_OK)
        comm->trace_id = gather.answers[0].id;
    free(gather.answers);
    comm->engine.started = 0;
    return status;
}

void am__trace_failure(const am_comm *comm)
{
    struct am__trace_failure failure = {0};
    for (int rank = 0; rank < comm->link.size; rank++)
        failure.lost[comm->job_ranks[rank]] =
            rank != comm->link.rank && atomic_load(&comm->link.members[rank].state);
    am__append(&failure.text, "%s", am__last_error());
    am__trace_job_fail(comm->tracer->job, &failure);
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

/* One that failed unmatched was waited for to the end. */
static int64_t end_of_waiting(const struct am__task *task)
{
    return !task->trace.entered || task->status == AM_ERR_CANCELLED ? 0
           : task->trace.matched > 0                                ? task->trace.matched
                                                                    : INT64_MAX;
}

const struct am__task *am__matched_later(const struct am__task *one, const struct am__task *other)
{
    return end_of_waiting(other) > end_of_waiting(one) ? other : one;
}

static struct am__call_record record_of(const am_comm *comm, const am_stats *stats)
{
    return (struct am__call_record){
        .communicator = comm->trace_id,
        .number = stats->number,
        .bytes_sent = stats->bytes_sent,
        .bytes_received = stats->bytes_received,
        .name = stats->name,
        .algorithm = stats->algorithm,
        .peer = stats->peer < 0 ? -1 : comm->job_ranks[stats->peer],
        .participants = (int16_t)stats->participants,
    };
}

/* A receive's tensor may be a capacity. A row that the message fills in part counts too. */
static uint64_t rows_filled(const am_tensor *tensor, size_t count)
{
    uint64_t rows = tensor->ndim ? tensor->shape[0] : 1, width = 1;
    for (int dim = 1; dim < tensor->ndim; dim++)
        width *= tensor->shape[dim];
    return width ? (count + width - 1) / width : rows;
}

static void count_message(const struct am__task *task, struct am__call_record *record,
                          struct am__call_traffic *traffic)
{
    bool sends = task->call.kind == AM_SEND;
    const am_tensor *tensor = sends ? &task->call.in : &task->call.out;
    uint64_t rows = rows_filled(tensor, task->p2p.count);
    if (sends) {
        record->rows_sent = rows;
    } else if (task->stats.peer != traffic->own) {
        traffic->rows_received = rows;
        traffic->chunks_received =
            task->stats.steps > 1 ? task->stats.steps - 1 : task->stats.bytes_received > 0;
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
    struct am__call_traffic traffic = {comm->job_ranks,      comm->link.size,
                                       comm->link.rank,      trace->sent,
                                       trace->rows_received, trace->chunks_received};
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
        count_message(task, &record, &traffic);
    else if (am__is_unmatched(task))
        record.bytes_received = 0; /* which was its capacity */
    for (int rank = 0; trace->sent && rank < comm->link.size; rank++)
        record.rows_sent += rank == comm->link.rank ? 0 : trace->sent[rank].rows;
    am__record_call(comm->tracer, trace->counted ? AM__INNER_CALL : class_of(task), &record,
                    &traffic);
    am__task_release(task);
}

void am__trace_fast_path(am_comm *comm, const char *label, am_kind kind, int root, size_t rows)
{
    bool is_exchange = kind == AM_ALL_TO_ALL;
    const struct am__link *link = &comm->link;
    struct am__call_record record = record_of(comm, &comm->last);
    struct am__call_traffic traffic = {comm->job_ranks, link->size, link->rank, NULL, 0, 0};
    struct am__sent sent[AM_MAX_RANKS];
    uint64_t peers = (uint64_t)link->size - 1;
    record.end = am__now();
    record.entered = record.blocked = comm->fast_entered;
    record.matched = comm->fast_matched ? comm->fast_matched : record.end;
    if (label)
        am__copy_name(record.label, sizeof record.label, label);
    if (am__traits_of(kind)->to_root) {
        traffic.sent = memset(sent, 0, (size_t)link->size * sizeof *sent);
        sent[root].bytes = record.bytes_sent;
    } else if (is_exchange) {
        for (int rank = 0; rank < link->size; rank++)
            sent[rank] = (struct am__sent){rows, record.bytes_sent / peers};
        traffic.sent = sent;
        traffic.rows_received = record.rows_sent = rows * peers;
        traffic.chunks_received = rows ? peers : 0;
    }
    am__record_call(comm->tracer, is_exchange ? AM__EXCHANGE_CALL : AM__COLLECTIVE_CALL, &record,
                    &traffic);
}
