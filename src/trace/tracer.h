/* Records one rank's layers (the spans that a program marks) and calls, in bounded memory. All
 * communicators that descend from one am_comm_init share a tracer, from any threads. Its ranks are
 * the job's: numbered as in that first communicator. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "trace/rows.h"
#include "util/error.h"

enum { AM__KEPT_CALLS = 1 << 16, AM__LABEL_BYTES = 48 };

/* Times are monotonic nanoseconds. A blocking call enters when it starts to block. */
struct am__call_record {
    int64_t entered;
    int64_t matched; /* all its ranks had come; 0 if they never did */
    int64_t blocked, end;
    uint64_t communicator, number;
    uint64_t bytes_sent, bytes_received, rows_sent;
    const char *name, *algorithm;
    int32_t peer;
    int16_t participants, status;
    char label[AM__LABEL_BYTES];
};

/* What a finished call moved. `sent` is by the communicator's ranks; without it, record.bytes_sent
 * went to the peer, or else to all other ranks in equal parts. */
struct am__call_traffic {
    const int *ranks; /* the job's number for each of the communicator's */
    int size, own;
    const struct am__sent *sent;
    uint64_t rows_received, chunks_received;
};

enum am__call_class { AM__COLLECTIVE_CALL, AM__EXCHANGE_CALL, AM__MESSAGE_CALL, AM__INNER_CALL };

struct am__kept_row {
    struct am__kept_row *next;
    struct am__row row;
};

struct am__tracer {
    _Atomic bool on;
    int rank, size;
    _Atomic int references;
    struct am__trace_job *job; /* with ALLMESH_TRACE */
    pthread_mutex_t lock;      /* all below */

    bool is_open;
    struct am__row open;
    struct am__value values[AM__MOST_VALUES];
    struct am__sent *layer_sent; /* by rank */

    struct am__kept_row *oldest, *newest;
    size_t bytes, most_bytes;
    uint64_t ended, taken, dropped; /* layers */

    /* Only for a file. */
    struct am__call_record *calls; /* a ring of the latest */
    uint64_t call_count;
    struct am__sent *total_sent;
    int64_t total_waiting, total_transfer;
};

struct am__tracer *am__tracer_create(int rank, int size);
void am__tracer_destroy(struct am__tracer *tracer);

static inline bool am__is_tracing(const struct am__tracer *tracer)
{
    return atomic_load_explicit(&tracer->on, memory_order_relaxed);
}

am_status am__tracer_start(struct am__tracer *tracer, size_t most_bytes, bool for_file);
void am__tracer_stop(struct am__tracer *tracer);

am_status am__begin_layer(struct am__tracer *tracer, const char *name, int64_t index,
                          uint64_t items);
am_status am__note_value(struct am__tracer *tracer, am_value_kind kind, const char *name,
                         int64_t value);
am_status am__end_layer(struct am__tracer *tracer, uint64_t items);

/* A posted call counts in the layer that issues it, and its traffic in the one that finishes it. */
void am__count_call(struct am__tracer *tracer, enum am__call_class class);
void am__record_call(struct am__tracer *tracer, enum am__call_class uncounted,
                     const struct am__call_record *record, const struct am__call_traffic *traffic);

/* Counts the rows that are not taken yet as taken. */
void am__skip_rows(struct am__tracer *tracer);

/* Hands out the rows that are not taken yet, for a communicator with these ranks. */
am_status am__export_rows(struct am__tracer *tracer, const int *ranks, int size, void **rows,
                          size_t *bytes);

static inline int64_t am__waiting_in(const struct am__call_record *record)
{
    int64_t until = record->matched ? record->matched : record->end;
    return until > record->blocked ? until - record->blocked : 0;
}

/* Cuts between characters of UTF-8, and fills the rest with zeros. */
void am__copy_name(char *to, size_t room, const char *name);
