#include "trace/tracer.h"

#include <stdlib.h>
#include <string.h>

#include "os/clock.h"

enum { DEFAULT_BYTES = 16 << 20 };

void am__copy_name(char *to, size_t room, const char *name)
{
    size_t length = strnlen(name, room - 1);
    while (length && (name[length] & 0xC0) == 0x80)
        length--;
    memcpy(to, name, length);
    memset(to + length, 0, room - length);
}

struct am__tracer *am__tracer_create(int rank, int size)
{
    struct am__tracer *tracer = malloc(sizeof *tracer);
    if (tracer) {
        *tracer = (struct am__tracer){.rank = rank, .size = size, .references = 1};
        pthread_mutex_init(&tracer->lock, NULL);
    }
    return tracer;
}

static void drop_oldest(struct am__tracer *tracer)
{
    struct am__kept_row *oldest = tracer->oldest;
    tracer->oldest = oldest->next;
    tracer->bytes -= am__row_bytes(&oldest->row);
    free(oldest);
}

void am__tracer_destroy(struct am__tracer *tracer)
{
    while (tracer->oldest)
        drop_oldest(tracer);
    pthread_mutex_destroy(&tracer->lock);
    free(tracer->layer_sent);
    free(tracer->total_sent);
    free(tracer->calls);
    free(tracer);
}

static am_status unlock(struct am__tracer *tracer, am_status status)
{
    pthread_mutex_unlock(&tracer->lock);
    return status;
}

am_status am__tracer_start(struct am__tracer *tracer, size_t most_bytes, bool for_file)
{
    pthread_mutex_lock(&tracer->lock);
    if (!tracer->layer_sent)
        tracer->layer_sent = calloc((size_t)tracer->size, sizeof *tracer->layer_sent);
    if (for_file) {
        tracer->total_sent = calloc((size_t)tracer->size, sizeof *tracer->total_sent);
        tracer->calls = malloc(AM__KEPT_CALLS * sizeof *tracer->calls);
    }
    if (!tracer->layer_sent || (for_file && (!tracer->total_sent || !tracer->calls)))
        return unlock(tracer, am__fail_memory());
    tracer->most_bytes = most_bytes ? most_bytes : DEFAULT_BYTES;
    atomic_store(&tracer->on, true);
    return unlock(tracer, AM_OK);
}

void am__tracer_stop(struct am__tracer *tracer)
{
    pthread_mutex_lock(&tracer->lock);
    if (!tracer->calls) {
        atomic_store(&tracer->on, false);
        tracer->is_open = false;
    }
    pthread_mutex_unlock(&tracer->lock);
}

am_status am__begin_layer(struct am__tracer *tracer, const char *name, int64_t index,
                          uint64_t items)
{
    AM__CHECK_ARG(name, "the layer's name is NULL");
    pthread_mutex_lock(&tracer->lock);
    if (tracer->is_open)
        return unlock(tracer,
                      am__fail(AM_ERR_ARGUMENT, "layer \"%s\" has not ended", tracer->open.name));
    tracer->is_open = true;
    tracer->open = (struct am__row){.index = index, .items_in = items};
    am__copy_name(tracer->open.name, AM__NAME_BYTES, name);
    memset(tracer->layer_sent, 0, (size_t)tracer->size * sizeof *tracer->layer_sent);
    tracer->open.start = am__now();
    return unlock(tracer, AM_OK);
}

static int compare_values(const struct am__value *one, const struct am__value *other)
{
    int order = strcmp(one->name, other->name);
    return order ? order : (int)(one->kind - other->kind);
}

am_status am__note_value(struct am__tracer *tracer, am_value_kind kind, const char *name,
                         int64_t value)
{
    AM__CHECK_ARG(name && kind >= AM_VALUE_SHARED && kind <= AM_VALUE_DEVICE_FLAG,
                  name ? "the value has no valid kind" : "the value's name is NULL");
    struct am__value noted = {.kind = kind}, *place = tracer->values;
    am__copy_name(noted.name, AM__NAME_BYTES, name);
    pthread_mutex_lock(&tracer->lock);
    if (!tracer->is_open)
        return unlock(tracer, am__fail(AM_ERR_ARGUMENT, "no layer is open for \"%s\"", noted.name));
    const struct am__value *end = place + tracer->open.values;
    while (place < end && compare_values(place, &noted) < 0)
        place++;
    if (place == end || compare_values(place, &noted) != 0) {
        if (tracer->open.values == AM__MOST_VALUES)
            return unlock(tracer, am__fail(AM_ERR_ARGUMENT, "a layer holds at most %d values",
                                           AM__MOST_VALUES));
        memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
        *place = noted;
        tracer->open.values++;
    }
    if (kind == AM_VALUE_COUNTER || kind == AM_VALUE_DEVICE_COUNTER)
        place->value = (int64_t)((uint64_t)place->value + (uint64_t)value);
    else
        place->value = kind == AM_VALUE_SHARED ? value : value != 0;
    return unlock(tracer, AM_OK);
}

static void keep(struct am__tracer *tracer, struct am__kept_row *kept)
{
    struct am__traffic *traffic = am__traffic_of(&kept->row);
    memcpy(am__values_of(&kept->row), tracer->values, kept->row.values * sizeof *tracer->values);
    for (int rank = 0; rank < tracer->size; rank++)
        if (tracer->layer_sent[rank].rows || tracer->layer_sent[rank].bytes)
            *traffic++ = (struct am__traffic){rank, tracer->layer_sent[rank]};
    *(tracer->oldest ? &tracer->newest->next : &tracer->oldest) = kept;
    tracer->newest = kept;
    tracer->bytes += am__row_bytes(&kept->row);
    for (; tracer->bytes > tracer->most_bytes && tracer->oldest; tracer->dropped++)
        drop_oldest(tracer);
}

am_status am__end_layer(struct am__tracer *tracer, uint64_t items)
{
    int64_t now = am__now();
    pthread_mutex_lock(&tracer->lock);
    if (!tracer->is_open)
        return unlock(tracer, am__fail(AM_ERR_ARGUMENT, "no layer is open"));
    struct am__row row = tracer->open;
    row.items_out = items;
    row.end = now;
    row.order = tracer->ended;
    for (int rank = 0; rank < tracer->size; rank++)
        row.destinations += tracer->layer_sent[rank].rows || tracer->layer_sent[rank].bytes;
    struct am__kept_row *kept = malloc(offsetof(struct am__kept_row, row) + am__row_bytes(&row));
    if (!kept)
        return unlock(tracer, am__fail_memory());
    *kept = (struct am__kept_row){NULL, row};
    keep(tracer, kept);
    tracer->ended++;
    tracer->is_open = false;
    return unlock(tracer, AM_OK);
}

static void count_call(struct am__row *row, enum am__call_class class)
{
    row->collectives += class == AM__COLLECTIVE_CALL;
    row->exchanges += class == AM__EXCHANGE_CALL;
    row->messages += class == AM__MESSAGE_CALL;
}

void am__count_call(struct am__tracer *tracer, enum am__call_class class)
{
    pthread_mutex_lock(&tracer->lock);
    count_call(&tracer->open, class);
    pthread_mutex_unlock(&tracer->lock);
}

static void add_sent(struct am__tracer *tracer, int rank, struct am__sent sent)
{
    tracer->layer_sent[rank].rows += sent.rows;
    tracer->layer_sent[rank].bytes += sent.bytes;
    if (tracer->total_sent) {
        tracer->total_sent[rank].rows += sent.rows;
        tracer->total_sent[rank].bytes += sent.bytes;
    }
}

static void add_traffic(struct am__tracer *tracer, const struct am__call_record *record,
                        const struct am__call_traffic *traffic)
{
    if (record->peer >= 0) {
        add_sent(tracer, record->peer, (struct am__sent){record->rows_sent, record->bytes_sent});
        return;
    }
    struct am__sent even = {0, record->bytes_sent};
    if (!traffic->sent && traffic->size > 2)
        even.bytes /= (uint64_t)traffic->size - 1;
    for (int i = 0; i < traffic->size; i++)
        if (traffic->sent || i != traffic->own)
            add_sent(tracer, traffic->ranks[i], traffic->sent ? traffic->sent[i] : even);
}

/* Outside a layer this adds to a row that the next beginning clears. */
void am__record_call(struct am__tracer *tracer, enum am__call_class uncounted,
                     const struct am__call_record *record, const struct am__call_traffic *traffic)
{
    int64_t waiting = am__waiting_in(record);
    pthread_mutex_lock(&tracer->lock);
    count_call(&tracer->open, uncounted);
    tracer->open.waiting += waiting;
    if (record->status == AM_OK) {
        tracer->open.rows_received += traffic->rows_received;
        tracer->open.chunks_received += traffic->chunks_received;
        add_traffic(tracer, record, traffic);
    }
    if (tracer->calls) {
        tracer->calls[tracer->call_count++ % AM__KEPT_CALLS] = *record;
        /* The ring outgrows the caches, and unlocking would wait for these lines. */
        const char *next = (char *)&tracer->calls[(tracer->call_count + 1) % AM__KEPT_CALLS];
        for (size_t at = 0; at < sizeof *record; at += AM__LINE)
            __builtin_prefetch(next + at, 1);
        tracer->total_waiting += waiting;
        tracer->total_transfer += record->end - record->blocked - waiting;
    }
    pthread_mutex_unlock(&tracer->lock);
}

static void renumber(struct am__row *row, const int *numbers)
{
    struct am__traffic *traffic = am__traffic_of(row);
    for (uint32_t i = 0; i < row->destinations; i++)
        traffic[i].rank = numbers[traffic[i].rank] - 1;
}

void am__skip_rows(struct am__tracer *tracer)
{
    pthread_mutex_lock(&tracer->lock);
    tracer->taken = tracer->ended;
    pthread_mutex_unlock(&tracer->lock);
}

am_status am__export_rows(struct am__tracer *tracer, const int *ranks, int size, void **rows,
                          size_t *bytes)
{
    int *numbers = calloc((size_t)tracer->size, sizeof *numbers); /* 1 + each one's in `ranks` */
    pthread_mutex_lock(&tracer->lock);
    struct am__rows_heading *heading = numbers ? malloc(sizeof *heading + tracer->bytes) : NULL;
    if (!heading) {
        free(numbers);
        return unlock(tracer, am__fail_memory());
    }
    for (int rank = 0; rank < size; rank++)
        numbers[ranks[rank]] = rank + 1;
    *heading = (struct am__rows_heading){
        .version = AM__ROWS_VERSION, .rank = numbers[tracer->rank] - 1, .ranks = size};
    memcpy(heading->magic, AM__ROWS_MAGIC, sizeof heading->magic);
    char *end = (char *)(heading + 1);
    for (const struct am__kept_row *kept = tracer->oldest; kept; kept = kept->next) {
        if (kept->row.order < tracer->taken)
            continue;
        renumber(memcpy(end, &kept->row, am__row_bytes(&kept->row)), numbers);
        end += am__row_bytes(&kept->row);
        heading->rows++;
    }
    heading->dropped = tracer->ended - tracer->taken - heading->rows;
    tracer->taken = tracer->ended;
    while (tracer->oldest && !tracer->calls) /* a file still needs them */
        drop_oldest(tracer);
    free(numbers);
    *rows = heading;
    *bytes = (size_t)(end - (char *)heading);
    return unlock(tracer, AM_OK);
}
