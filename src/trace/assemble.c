/* am_trace_assemble: checks every rank's exported rows against rank 0's, and builds from them the
 * record of each layer and the summary. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "allmesh/comm.h"
#include "trace/rows.h"
#include "util/error.h"

/* A copy of one rank's export, which the trace's names point into. */
struct source {
    struct am__rows_heading *heading;
    const struct am__row *next;
};

struct am_trace {
    am_trace_summary summary;
    am_trace_layer *layers;
    am_trace_row *rows;
    am_value *values, *free_value;
    uint64_t *zeros; /* the matrices of every layer without traffic */
    struct source sources[];
};

static const struct am__row *row_after(const struct am__row *row)
{
    return (const struct am__row *)((const char *)row + am__row_bytes(row));
}

static bool is_valid(const struct am__row *row, size_t room, int ranks)
{
    if (room < sizeof *row || am__row_bytes(row) > room || row->name[AM__NAME_BYTES - 1])
        return false;
    const struct am__value *values = am__values_of(row);
    const struct am__traffic *traffic = am__traffic_of(row);
    bool valid = row->values <= AM__MOST_VALUES;
    for (uint32_t i = 0; i < row->values; i++)
        valid &= !values[i].name[AM__NAME_BYTES - 1] && values[i].kind >= AM_VALUE_SHARED &&
                 values[i].kind <= AM_VALUE_DEVICE_FLAG;
    for (uint32_t i = 0; i < row->destinations; i++)
        valid &= traffic[i].rank >= -1 && traffic[i].rank < ranks;
    return valid && row->start >= 0 && row->end >= row->start;
}

static am_status read_source(am_trace *trace, int rank, const void *rows, size_t bytes,
                             size_t *values)
{
    struct source *source = &trace->sources[rank];
    AM__CHECK_FORMAT(rows && bytes >= sizeof *source->heading &&
                         memcmp(rows, AM__ROWS_MAGIC, strlen(AM__ROWS_MAGIC)) == 0,
                     "rank %d's rows are no export of a trace", rank);
    if (!(source->heading = malloc(bytes)))
        return am__fail_memory();
    const struct am__rows_heading *heading = memcpy(source->heading, rows, bytes);
    AM__CHECK_FORMAT(heading->version == AM__ROWS_VERSION,
                     "rank %d's rows have version %" PRIu32 ", and this release reads %d", rank,
                     heading->version, AM__ROWS_VERSION);
    AM__CHECK_ARG(heading->rank == rank && heading->ranks == trace->summary.ranks,
                  "the rows given for rank %d of %d are those of rank %d of %d", rank,
                  trace->summary.ranks, heading->rank, heading->ranks);
    const struct am__row *row = source->next = (const struct am__row *)(heading + 1);
    for (uint64_t i = 0; i < heading->rows; i++, row = row_after(row)) {
        AM__CHECK_FORMAT(is_valid(row, bytes - (size_t)((const char *)row - (const char *)heading),
                                  heading->ranks),
                         "rank %d's rows are damaged or cut short", rank);
        *values += row->values;
    }
    return AM_OK;
}

/* Ranks may have dropped different numbers of layers; those that all still have are kept. */
static am_status align_sources(am_trace *trace)
{
    am_trace_summary *summary = &trace->summary;
    uint64_t layers = trace->sources[0].heading->rows + trace->sources[0].heading->dropped,
             kept = layers;
    for (int rank = 0; rank < summary->ranks; rank++) {
        const struct am__rows_heading *heading = trace->sources[rank].heading;
        uint64_t own = heading->rows + heading->dropped;
        if (own != layers)
            return am__fail(AM_ERR_MISMATCH,
                            "rank %d has %" PRIu64 " layers, rank 0 has %" PRIu64
                            ", so one of them lacks layer %" PRIu64,
                            rank, own, layers, own < layers ? own : layers);
        kept = heading->rows < kept ? heading->rows : kept;
    }
    for (struct source *source = trace->sources; source < trace->sources + summary->ranks; source++)
        for (uint64_t i = kept; i < source->heading->rows; i++)
            source->next = row_after(source->next);
    summary->layers = kept;
    summary->dropped_layers = layers - kept;
    return AM_OK;
}

static const am_value *take_values(am_trace *trace, const struct am__row *row, am_value_kind first,
                                   am_value_kind last, size_t *count)
{
    const struct am__value *value = am__values_of(row);
    am_value *start = trace->free_value;
    for (uint32_t i = 0; i < row->values; i++, value++)
        if (value->kind >= first && value->kind <= last)
            *trace->free_value++ =
                (am_value){value->name, (am_value_kind)value->kind, value->value};
    *count = (size_t)(trace->free_value - start);
    return *count ? start : NULL;
}

static am_status add_traffic(am_trace *trace, am_trace_layer *layer, am_trace_row *part,
                             const struct am__row *row, size_t from)
{
    size_t ranks = (size_t)trace->summary.ranks;
    if (row->destinations && layer->rows_sent == trace->zeros) {
        uint64_t *matrices = calloc(2 * ranks * ranks, sizeof *matrices);
        AM__CHECK_ALLOC(matrices);
        layer->rows_sent = matrices;
        layer->bytes_sent = matrices + ranks * ranks;
    }
    const struct am__traffic *traffic = am__traffic_of(row);
    for (uint32_t i = 0; i < row->destinations; i++, traffic++) {
        size_t cell = from * ranks + (size_t)traffic->rank;
        *(traffic->rank < 0 ? &part->rows_sent_outside : (uint64_t *)&layer->rows_sent[cell]) +=
            traffic->sent.rows;
        *(traffic->rank < 0 ? &part->bytes_sent_outside : (uint64_t *)&layer->bytes_sent[cell]) +=
            traffic->sent.bytes;
        trace->summary.rows_exchanged += traffic->rank == (int64_t)from ? 0 : traffic->sent.rows;
    }
    return AM_OK;
}

static const struct am__value *find_shared(const struct am__row *row, const char *name)
{
    const struct am__value *value = am__values_of(row);
    for (uint32_t i = 0; i < row->values; i++, value++)
        if (value->kind == AM_VALUE_SHARED && strcmp(value->name, name) == 0)
            return value;
    return NULL;
}

static void append_value(struct am__text *text, int rank, const struct am__value *value)
{
    if (value)
        am__append(text, "%" PRId64 " on rank %d", value->value, rank);
    else
        am__append(text, "absent on rank %d", rank);
}

/* Goes through the names that `source`, one of the two rows, has. */
static bool shared_values_differ(struct am__text *text, const struct am__row *source,
                                 const struct am__row *first, const struct am__row *row, int rank)
{
    const struct am__value *value = am__values_of(source);
    for (uint32_t i = 0; i < source->values; i++, value++) {
        const struct am__value *ours = find_shared(row, value->name),
                               *theirs = find_shared(first, value->name);
        if (ours == theirs || (ours && theirs && ours->value == theirs->value))
            continue;
        am__append(text, "the shared value \"%s\" is ", value->name);
        append_value(text, rank, ours);
        am__append(text, ", ");
        append_value(text, 0, theirs);
        return true;
    }
    return false;
}

/* Compares what must be the same in a rank's row of a layer and in rank 0's. */
static bool rows_differ(struct am__text *text, const struct am__row *first,
                        const struct am__row *row, int rank)
{
    const struct {
        const char *name;
        int64_t ours, theirs;
    } fields[] = {
        {"index in the model", row->index, first->index},
        {"number of collectives", (int64_t)row->collectives, (int64_t)first->collectives},
        {"number of group-wide exchanges", (int64_t)row->exchanges, (int64_t)first->exchanges},
    };
    if (strcmp(row->name, first->name) != 0) {
        am__append(text, "the name is \"%s\" on rank %d, \"%s\" on rank 0", row->name, rank,
                   first->name);
        return true;
    }
    for (size_t i = 0; i < AM__COUNT(fields); i++) {
        if (fields[i].ours != fields[i].theirs) {
            am__append(text, "the %s is %" PRId64 " on rank %d, %" PRId64 " on rank 0",
                       fields[i].name, fields[i].ours, rank, fields[i].theirs);
            return true;
        }
    }
    return shared_values_differ(text, first, first, row, rank) ||
           shared_values_differ(text, row, first, row, rank);
}

static void summarise(am_trace_summary *summary, am_trace_layer *layer, const am_trace_row *parts,
                      bool is_first)
{
    uint64_t in = 0, out = 0, most = 0;
    for (const am_trace_row *part = parts; part < parts + summary->ranks; part++) {
        in += part->items_in;
        out += part->items_out;
        most = am__max(most, part->items_in);
    }
    layer->imbalance = in ? (double)most * summary->ranks / (double)in : 1;
    summary->peak_items = am__max(summary->peak_items, am__max(out, is_first ? in : 0));
    summary->collectives += layer->collectives;
    summary->remote_layers += layer->remote;
    summary->local_layers += !layer->remote;
}

static am_status assemble_layer(am_trace *trace, size_t index)
{
    const struct am__row *first = trace->sources[0].next;
    struct am__text difference = {0};
    am_trace_layer *layer = &trace->layers[index];
    am_trace_row *parts = trace->rows + index * (size_t)trace->summary.ranks;
    *layer = (am_trace_layer){first->name,
                              first->index,
                              first->order,
                              first->collectives,
                              first->exchanges,
                              .rows_sent = trace->zeros,
                              .bytes_sent = trace->zeros};
    layer->shared =
        take_values(trace, first, AM_VALUE_SHARED, AM_VALUE_SHARED, &layer->shared_count);
    for (int rank = 0; rank < trace->summary.ranks; rank++) {
        const struct am__row *row = trace->sources[rank].next;
        am_trace_row *part = &parts[rank];
        if (rows_differ(&difference, first, row, rank))
            return am__fail(AM_ERR_MISMATCH, "in layer %zu, \"%s\", %s", index, first->name,
                            difference.chars);
        *part = (am_trace_row){row->items_in,
                               row->items_out,
                               row->rows_received,
                               row->chunks_received,
                               .seconds = (double)(row->end - row->start) / 1e9,
                               .waiting_seconds = (double)row->waiting / 1e9};
        part->counters =
            take_values(trace, row, AM_VALUE_COUNTER, AM_VALUE_FLAG, &part->counter_count);
        part->device_counters = take_values(trace, row, AM_VALUE_DEVICE_COUNTER,
                                            AM_VALUE_DEVICE_FLAG, &part->device_counter_count);
        AM__TRY(add_traffic(trace, layer, part, row, (size_t)rank));
        layer->remote |= row->exchanges || row->messages;
        trace->sources[rank].next = row_after(row);
    }
    summarise(&trace->summary, layer, parts, index == 0);
    return AM_OK;
}

static am_status assemble(am_trace *trace, const void *const *rows, const size_t *bytes)
{
    size_t ranks = (size_t)trace->summary.ranks, values = 0;
    for (int rank = 0; rank < trace->summary.ranks; rank++)
        AM__TRY(read_source(trace, rank, rows[rank], bytes[rank], &values));
    AM__TRY(align_sources(trace));
    trace->layers = calloc(trace->summary.layers + 1, sizeof *trace->layers);
    trace->rows = calloc(trace->summary.layers * ranks + 1, sizeof *trace->rows);
    trace->free_value = trace->values = calloc(values + 1, sizeof *trace->values);
    trace->zeros = calloc(ranks * ranks, sizeof *trace->zeros);
    AM__CHECK_ALLOC(trace->layers && trace->rows && trace->values && trace->zeros);
    for (size_t layer = 0; layer < trace->summary.layers; layer++)
        AM__TRY(assemble_layer(trace, layer));
    return AM_OK;
}

am_status am_trace_assemble(const void *const *rows, const size_t *bytes, int ranks,
                            am_trace **result)
{
    AM__CHECK_ARG(result, "trace is NULL");
    *result = NULL;
    AM__CHECK_ARG(rows && bytes && ranks >= 1 && ranks <= AM_MAX_RANKS,
                  "a trace is assembled from the rows of 1 to %d ranks", AM_MAX_RANKS);
    am_trace *trace = calloc(1, sizeof *trace + (size_t)ranks * sizeof *trace->sources);
    AM__CHECK_ALLOC(trace);
    trace->summary.ranks = ranks;
    am_status status = assemble(trace, rows, bytes);
    if (status == AM_OK)
        *result = trace;
    else
        am_trace_destroy(trace);
    return status;
}

const am_trace_summary *am_trace_get_summary(const am_trace *trace)
{
    return trace ? &trace->summary : NULL;
}

const am_trace_layer *am_trace_get_layer(const am_trace *trace, size_t layer)
{
    return trace && layer < trace->summary.layers ? &trace->layers[layer] : NULL;
}

const am_trace_row *am_trace_get_row(const am_trace *trace, size_t layer, int rank)
{
    if (!am_trace_get_layer(trace, layer) || rank < 0 || rank >= trace->summary.ranks)
        return NULL;
    return &trace->rows[layer * (size_t)trace->summary.ranks + (size_t)rank];
}

void am_trace_destroy(am_trace *trace)
{
    if (!trace)
        return;
    for (size_t layer = 0; trace->layers && layer < trace->summary.layers; layer++)
        if (trace->layers[layer].rows_sent != trace->zeros)
            free((void *)trace->layers[layer].rows_sent);
    for (int rank = 0; rank < trace->summary.ranks; rank++)
        free(trace->sources[rank].heading);
    free(trace->layers);
    free(trace->rows);
    free(trace->values);
    free(trace->zeros);
    free(trace);
}
