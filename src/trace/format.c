#include "trace/format.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "os/clock.h"
#include "os/process.h"

enum { NO_TRACK, LAYER_TRACK, CALL_TRACK, FORMAT_VERSION = 1 };

struct writer {
    FILE *file;
    const struct am__tracer *tracer;
    const struct am__trace_clock *clock;
};

/* Bytes that are not UTF-8 become question marks. */
static json_t *text(const char *chars)
{
    json_t *string = json_string(chars);
    char plain[AM__ERROR_BYTES] = "";
    for (size_t i = 0; !string && chars[i] && i < sizeof plain - 1; i++)
        plain[i] = (char)(chars[i] & 0x80 ? '?' : chars[i]);
    return string ? string : json_string(plain);
}

static json_t *hexadecimal(uint64_t number)
{
    return json_sprintf("%" PRIx64, number);
}

static double microseconds(int64_t nanoseconds)
{
    return (double)nanoseconds / 1e3;
}

/* Hosts' clocks also run at slightly different rates. */
static double job_time(const struct writer *writer, int64_t time)
{
    const struct am__trace_clock *clock = writer->clock;
    int64_t span = clock->own[1] - clock->own[0], since = time - clock->own[0];
    double drift = span ? (double)(clock->job[1] - clock->job[0] - span) / (double)span : 0;
    return microseconds(clock->job[0] + since + (int64_t)(drift * (double)since));
}

static void emit(FILE *file, const char *before, json_t *value)
{
    char *json = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15)), *line;
    int length = json ? asprintf(&line, "%s%s", before, json) : -1;
    if (length >= 0) {
        am__write_file(file, line, (size_t)length);
        free(line);
    }
    free(json);
    json_decref(value);
}

/* Perfetto takes a tid of 0 for the pid, and wants no two processes to share one. */
static int thread_of(const struct writer *writer, int track)
{
    return track == NO_TRACK ? 0 : track * AM_MAX_RANKS + writer->tracer->rank;
}

static void emit_metadata(const struct writer *writer, const char *name, int track, json_t *args)
{
    emit(writer->file, ",\n",
         json_pack("{s:s, s:s, s:i, s:i, s:o}", "ph", "M", "name", name, "pid",
                   writer->tracer->rank, "tid", thread_of(writer, track), "args", args));
}

static void emit_span(const struct writer *writer, const char *category, const char *name,
                      int track, int64_t start, int64_t end, json_t *args)
{
    double from = job_time(writer, start),
           length = (double)(int64_t)((job_time(writer, end) - from) * 1e3 + 0.5) / 1e3;
    emit(writer->file, ",\n",
         json_pack("{s:s, s:s, s:o, s:i, s:i, s:f, s:f, s:o*}", "ph", "X", "cat", category, "name",
                   text(name), "pid", writer->tracer->rank, "tid", thread_of(writer, track), "ts",
                   from, "dur", length, "args", args));
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_values(json_t *args, const struct am__value *values, uint32_t count)
{
    static const char *const groups[] = {NULL,       "shared", "counters",
                                         "counters", "device", "device"};
    for (const struct am__value *value = values; value < values + count; value++) {
        bool is_flag = value->kind == AM_VALUE_FLAG || value->kind == AM_VALUE_DEVICE_FLAG;
        json_t *name = text(value->name);
        if (!json_object_get(args, groups[value->kind]))
            json_object_set_new(args, groups[value->kind], json_object());
        json_object_set_new(json_object_get(args, groups[value->kind]), json_string_value(name),
                            is_flag ? json_boolean(value->value) : json_integer(value->value));
        json_decref(name);
    }
}

static void emit_layer(const struct writer *writer, const struct am__row *row,
                       const struct am__value *values, bool ended)
{
    struct am__sent sent = {0};
    for (uint32_t i = 0; i < row->destinations; i++) {
        const struct am__traffic *traffic = &am__traffic_of(row)[i];
        sent.rows += traffic->rank == writer->tracer->rank ? 0 : traffic->sent.rows;
        sent.bytes += traffic->rank == writer->tracer->rank ? 0 : traffic->sent.bytes;
    }
    json_t *args = json_pack("{s:I, s:f}", "index", (json_int_t)row->index, "waiting_us",
                             microseconds(row->waiting));
    const char *const keys[] = {"order",         "items_in",       "items_out", "collectives",
                                "exchanges",     "messages",       "rows_sent", "bytes_sent",
                                "rows_received", "chunks_received"};
    const uint64_t counts[] = {
        row->order,    row->items_in, row->items_out, row->collectives,   row->exchanges,
        row->messages, sent.rows,     sent.bytes,     row->rows_received, row->chunks_received};
    for (size_t i = 0; i < AM__COUNT(keys); i++)
        set_count(args, keys[i], counts[i]);
    if (!ended)
        json_object_set_new(args, "unfinished", json_true());
    set_values(args, values, row->values);
    emit_span(writer, "layer", row->name, LAYER_TRACK, row->start, row->end, args);
}

static void emit_call(const struct writer *writer, const struct am__call_record *call)
{
    int64_t waiting = am__waiting_in(call);
    json_t *args =
        json_pack("{s:o, s:I, s:i, s:f, s:I, s:I, s:s*}", "comm", hexadecimal(call->communicator),
                  "number", (json_int_t)call->number, "participants", call->participants,
                  "waiting_us", microseconds(waiting), "bytes_sent", (json_int_t)call->bytes_sent,
                  "bytes_received", (json_int_t)call->bytes_received, "algorithm", call->algorithm);
    if (call->label[0])
        json_object_set_new(args, "label", text(call->label));
    if (call->peer >= 0)
        set_count(args, "peer", (uint64_t)call->peer);
    if (call->rows_sent)
        set_count(args, "rows_sent", call->rows_sent);
    if (call->entered != call->blocked) {
        json_object_set_new(args, "posted", json_real(job_time(writer, call->entered)));
        json_object_set_new(args, "matched",
                            json_real(job_time(writer, call->matched ? call->matched : call->end)));
    }
    if (call->status != AM_OK)
        json_object_set_new(args, "status", json_string(am_status_name((am_status)call->status)));
    emit_span(writer, "call", call->name, CALL_TRACK, call->blocked, call->end, args);
    if (waiting >= 10 * AM__MICROSECOND) /* for viewers; the report reads waiting_us */
        emit_span(writer, "wait", "waiting", CALL_TRACK, call->blocked, call->blocked + waiting,
                  NULL);
}

static void emit_rank(const struct writer *writer, int64_t now,
                      const struct am__trace_failure *failure)
{
    const struct am__tracer *tracer = writer->tracer;
    char host[256];
    am__host_name(host, sizeof host);
    json_t *rows = json_array(), *bytes = json_array(), *lost = json_array();
    for (int rank = 0; rank < tracer->size; rank++) {
        if (failure->lost[rank])
            json_array_append_new(lost, json_integer(rank));
        json_array_append_new(rows, json_integer((json_int_t)tracer->total_sent[rank].rows));
        json_array_append_new(bytes, json_integer((json_int_t)tracer->total_sent[rank].bytes));
    }
    json_t *args = json_pack(
        "{s:o, s:i, s:f, s:f, s:f, s:f, s:o, s:o, s:o*}", "host", text(host), "pid", am__pid(),
        "start", job_time(writer, writer->clock->own[0]), "end", job_time(writer, now),
        "waiting_us", microseconds(tracer->total_waiting), "transfer_us",
        microseconds(tracer->total_transfer), "rows_sent", rows, "bytes_sent", bytes, "failure",
        failure->text.length ? text(failure->text.chars) : NULL);
    json_object_set_new(args, "lost", lost);
    set_count(args, "calls", tracer->call_count);
    set_count(args, "dropped_calls",
              tracer->call_count - am__min(tracer->call_count, AM__KEPT_CALLS));
    set_count(args, "dropped_layers", tracer->dropped);
    emit_metadata(writer, "allmesh_rank", NO_TRACK, args);
    emit_metadata(writer, "process_name", NO_TRACK,
                  json_pack("{s:o}", "name", json_sprintf("rank %d", tracer->rank)));
    emit_metadata(writer, "thread_name", LAYER_TRACK, json_pack("{s:s}", "name", "layers"));
    emit_metadata(writer, "thread_name", CALL_TRACK, json_pack("{s:s}", "name", "calls"));
}

static void write_beginning(FILE *file, const struct am__trace_metadata *metadata)
{
    emit(file, "{\"allmesh\":",
         json_pack("{s:s, s:i, s:o, s:I, s:i}", "format", "trace", "version", FORMAT_VERSION, "job",
                   hexadecimal(metadata->job), "started_ms",
                   (json_int_t)(metadata->started / AM__MILLISECOND), "ranks", metadata->ranks));
    /* A first event, so that each later one can begin with a comma. */
    emit(file, ",\n\"displayTimeUnit\":\"ns\",\n\"traceEvents\":[\n",
         json_pack("{s:s, s:s, s:i, s:i, s:{s:i}}", "ph", "M", "name", "process_sort_index", "pid",
                   0, "tid", 0, "args", "sort_index", 0));
}

static void write_part(FILE *file, const struct am__trace_part *part)
{
    struct am__tracer *tracer = part->tracer;
    const struct am__trace_clock *clock = &part->clock;
    const struct writer writer = {file, tracer, clock};
    pthread_mutex_lock(&tracer->lock);
    struct am__row open = tracer->open;
    open.end = am__now();
    open.order = tracer->ended;
    emit_rank(&writer, clock->own[1] > clock->own[0] ? clock->own[1] : open.end, &part->failure);
    for (const struct am__kept_row *kept = tracer->oldest; kept; kept = kept->next)
        emit_layer(&writer, &kept->row, am__values_of(&kept->row), true);
    if (tracer->is_open)
        emit_layer(&writer, &open, tracer->values, false);
    for (uint64_t i = tracer->call_count - am__min(tracer->call_count, AM__KEPT_CALLS);
         i < tracer->call_count; i++)
        emit_call(&writer, &tracer->calls[i % AM__KEPT_CALLS]);
    pthread_mutex_unlock(&tracer->lock);
}

static void write_end(FILE *file)
{
    static const char end[] = "\n]}\n";
    am__write_file(file, end, sizeof end - 1);
}

const struct am__trace_format *const am__trace_format =
    &(const struct am__trace_format){write_beginning, write_part, write_end};
