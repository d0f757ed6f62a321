#include "report/records.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "console.h"
#include "report/reader.h"

#define LATEST_TIME 1e18

void *room_for_one_more(void *array, size_t count, size_t width)
{
    if (!(count & (count - 1)))
        array = allocated(reallocarray(array, count ? 2 * count : 1, width));
    memset((char *)array + count * width, 0, width);
    return array;
}

const char *intern(struct records *records, const char *text)
{
    if (!json_object_get(records->names, text))
        json_object_set_new(records->names, text, json_string(text));
    return json_string_value(json_object_get(records->names, text));
}

static bool is_sound(struct span *span)
{
    double length = span->end - span->start;
    bool sound = fabs(span->start) < LATEST_TIME && length >= 0 && length < LATEST_TIME;
    span->waiting = fmin(span->waiting, length);
    return sound && span->waiting >= 0;
}

static bool take_call(struct records *records, struct span span, const char *name, json_t *args)
{
    struct rank *rank = &records->ranks[span.rank];
    struct call *call = APPEND(rank->calls, rank->call_count);
    const char *communicator, *label = "";
    double posted = 0, matched = span.waiting;
    *call = (struct call){span, intern(records, name), .peer = NOBODY, .awaited = NOBODY};
    if (json_unpack(args, "{s:s, s:I, s:i, s:I, s?s, s?i, s?F, s?F}", "comm", &communicator,
                    "number", &call->number, "participants", &call->participants, "bytes_sent",
                    &call->bytes_sent, "label", &label, "peer", &call->peer, "posted", &posted,
                    "matched", &matched))
        return false;
    call->label = intern(records, label);
    call->communicator = strtoull(communicator, NULL, 16);
    call->lead = matched - posted;
    call->failed = json_object_get(args, "status");
    return call->peer >= NOBODY && call->peer < records->size;
}

static bool take_layer(struct records *records, struct span span, const char *name, json_t *args)
{
    struct rank *rank = &records->ranks[span.rank];
    struct layer *layer = APPEND(rank->layers, rank->layer_count);
    json_int_t exchanges = 0, messages = 0;
    *layer = (struct layer){.span = span, .name = intern(records, name)};
    bool whole =
        !json_unpack(args, "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "index", &layer->index,
                     "order", &layer->order, "items_in", &layer->items_in, "items_out",
                     &layer->items_out, "collectives", &layer->collectives, "bytes_sent",
                     &layer->bytes_sent, "exchanges", &exchanges, "messages", &messages);
    layer->remote = exchanges || messages;
    records->marked = true;
    return whole;
}

static bool take_rank(struct records *records, int number, json_t *args)
{
    struct rank *rank = &records->ranks[number];
    json_t *bytes, *rows;
    uint64_t calls, layers;
    const char *text;
    rank->span.rank = number;
    if (json_unpack(args, "{s:s, s?s, s:F, s:F, s:F, s:F, s:I, s:I, s:o, s:o}", "host", &text,
                    "failure", &text, "start", &rank->span.start, "end", &rank->span.end,
                    "waiting_us", &rank->span.waiting, "transfer_us", &rank->transfer,
                    "dropped_calls", &calls, "dropped_layers", &layers, "bytes_sent", &bytes,
                    "rows_sent", &rows))
        return false;
    rank->metadata = json_incref(args);
    rank->has_dropped_calls = calls;
    records->dropped_calls += calls;
    records->dropped_layers += layers;
    return is_sound(&rank->span) && rank->transfer >= 0 && rank->transfer < LATEST_TIME &&
           json_array_size(bytes) == (size_t)records->size &&
           json_array_size(rows) == (size_t)records->size;
}

/* Events that only viewers need, or that a later release adds, are passed over. */
static bool take_event(struct records *records, json_t *event, const bool *known_before)
{
    const char *name, *category = "";
    json_t *args = NULL;
    struct span span;
    if (json_unpack(event, "{s:s, s:i, s?s, s?o}", "name", &name, "pid", &span.rank, "cat",
                    &category, "args", &args) ||
        span.rank < 0 || span.rank >= records->size)
        return false;
    bool is_call = !strcmp(category, "call");
    if (known_before[span.rank])
        return true;
    if (!is_call && strcmp(category, "layer") != 0)
        return strcmp(name, "allmesh_rank") != 0 ||
               (!records->ranks[span.rank].metadata && take_rank(records, span.rank, args));
    if (json_unpack(event, "{s:F, s:F, s:{s:F}}", "ts", &span.start, "dur", &span.end, "args",
                    "waiting_us", &span.waiting))
        return false;
    span.end += span.start;
    return is_sound(&span) && (is_call ? take_call : take_layer)(records, span, name, args);
}

static void take_events(struct records *records, struct reader *reader)
{
    bool known_before[AM_MAX_RANKS];
    for (int rank = 0; rank < records->size; rank++)
        known_before[rank] = records->ranks[rank].metadata;
    for (json_t *event; (event = next_event(reader)); json_decref(event))
        if (!take_event(records, event, known_before))
            die(EXIT_FAILURE, "%s is damaged: event %zu is none that allmesh writes", reader->path,
                reader->events);
}

static void add_readers(struct reader **readers, size_t *count, const char *path)
{
    size_t before = *count;
    for (int rank = 0; rank < AM_MAX_RANKS; rank++) {
        char *part;
        if (asprintf(&part, "%s.rank%d", path, rank) < 0)
            allocated(NULL);
        if (access(part, F_OK) == 0)
            open_reader(APPEND(*readers, *count), part);
        free(part);
    }
    if (*count == before || access(path, F_OK) == 0)
        open_reader(APPEND(*readers, *count), path);
}

static void refuse_to_overwrite(const char *page, const struct reader *readers, size_t count)
{
    struct stat out, in;
    if (!page || stat(page, &out) != 0)
        return;
    for (size_t i = 0; i < count; i++)
        if (stat(readers[i].path, &in) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
            die(EXIT_USAGE, "--html would overwrite the trace, %s", page);
}

static int compare_starts(const void *one, const void *other)
{
    return COMPARE(((const struct span *)one)->start, ((const struct span *)other)->start);
}

static void put_in_order(struct records *records)
{
    bool any = false;
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        if (!rank->metadata && (rank->calls || rank->layers))
            die(EXIT_FAILURE, "the trace is damaged: it has events of rank %d, but not its totals",
                (int)(rank - records->ranks));
        if (rank->calls)
            qsort(rank->calls, rank->call_count, sizeof *rank->calls, compare_starts);
        if (rank->layers)
            qsort(rank->layers, rank->layer_count, sizeof *rank->layers, compare_starts);
        any |= rank->metadata != NULL;
    }
    if (!any)
        die(EXIT_FAILURE, "the trace holds no rank");
}

static void find_lost(struct records *records)
{
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        const json_t *lost = json_object_get(rank->metadata, "lost");
        for (size_t i = 0; i < json_array_size(lost); i++) {
            json_int_t other = json_integer_value(json_array_get(lost, i));
            if (other >= 0 && other < records->size)
                records->ranks[other].is_lost =
                    !json_object_get(records->ranks[other].metadata, "failure");
        }
    }
}

struct records load_records(char *const *paths, int path_count, const char *page)
{
    struct reader *readers = NULL;
    size_t count = 0;
    for (int i = 0; i < path_count; i++)
        add_readers(&readers, &count, paths[i]);
    struct title latest = ((struct reader *)allocated(readers))->title;
    refuse_to_overwrite(page, readers, count);
    for (size_t i = 1; i < count; i++)
        latest = readers[i].title.started > latest.started ? readers[i].title : latest;

    struct records records = {.size = latest.ranks, .names = allocated(json_object())};
    records.ranks = allocated(calloc((size_t)records.size, sizeof *records.ranks));
    for (struct reader *reader = readers; reader < readers + count; reader++) {
        if (reader->title.job == latest.job)
            take_events(&records, reader);
        else
            complain("%s is of an earlier job, and is left out", reader->path);
        close_reader(reader);
    }
    free(readers);
    put_in_order(&records);
    find_lost(&records);
    return records;
}

void free_records(struct records *records)
{
    for (struct rank *rank = records->ranks; rank < records->ranks + records->size; rank++) {
        json_decref(rank->metadata);
        free(rank->calls);
        free(rank->layers);
    }
    free(records->ranks);
    json_decref(records->names);
}
