/* The per-layer trace. The program marks layers, and the library records their traffic and waiting.
 *
 * A rank has one trace for a communicator and all that are split or shrunk from it; any of them
 * serves as the handle. While it is off, the am_layer functions do nothing. Names are cut to 63
 * bytes. */
#ifndef ALLMESH_TRACE_H
#define ALLMESH_TRACE_H

#include "status.h"

/* Local. Layers that are not taken fill at most `most_bytes` (0: 16 MiB); then the oldest are
 * dropped, and counted. With ALLMESH_TRACE set, tracing is on from the start and never stops. */
AM_API am_status am_trace_start(am_comm *comm, size_t most_bytes);
AM_API am_status am_trace_stop(am_comm *comm);

/* For a rank that is about to be ended: with ALLMESH_TRACE=FILE, saves its records as FILE.rankN.
 * Any thread may call it at any time, but no signal handler. */
AM_API am_status am_trace_save(am_comm *comm);

/* Layers do not nest. `index` is the layer's place in the model. */
AM_API am_status am_layer_begin(am_comm *comm, const char *name, int64_t index, uint64_t items_in);
AM_API am_status am_layer_end(am_comm *comm, uint64_t items_out);

typedef enum am_value_kind {
    AM_VALUE_SHARED = 1, /* must be the same on all ranks */
    AM_VALUE_COUNTER,    /* adds up within a layer */
    AM_VALUE_FLAG,       /* 0 or 1 */
    AM_VALUE_DEVICE_COUNTER,
    AM_VALUE_DEVICE_FLAG
} am_value_kind;

/* Gives the open layer a named value; a layer holds up to 32. */
AM_API am_status am_layer_note(am_comm *comm, am_value_kind kind, const char *name, int64_t value);

/* The library makes the structs below, and may add fields at the end of all but the first. */

typedef struct am_value {
    const char *name;
    am_value_kind kind;
    int64_t value;
} am_value;

/* One rank's part in one layer. Rows and chunks are those of exchanges: ragged exchanges,
 * all-to-alls, sends and receives. */
typedef struct am_trace_row {
    uint64_t items_in, items_out;
    uint64_t rows_received, chunks_received;        /* from other ranks */
    uint64_t rows_sent_outside, bytes_sent_outside; /* of the communicator that it was taken on */
    double seconds, waiting_seconds;
    const am_value *counters; /* and flags; by name */
    size_t counter_count;
    const am_value *device_counters; /* NULL if the rank noted none, as on a host */
    size_t device_counter_count;
} am_trace_row;

typedef struct am_trace_layer {
    const char *name;
    int64_t index;
    uint64_t order;                  /* among the layers that have ended, from 0 */
    uint64_t collectives, exchanges; /* issued by each rank; sends and receives are in neither */
    const am_value *shared;          /* by name */
    size_t shared_count;
    const uint64_t *rows_sent, *bytes_sent; /* [from * ranks + to] */
    bool remote;                            /* some rank took part in an exchange */
    double imbalance;                       /* the largest items_in, divided by their mean */
} am_trace_layer;

typedef struct am_trace_summary {
    int ranks;
    size_t layers, local_layers, remote_layers;
    uint64_t dropped_layers; /* that came before these */
    uint64_t peak_items;     /* 0 without layers */
    uint64_t rows_exchanged;
    uint64_t collectives;
} am_trace_summary;

typedef struct am_trace am_trace;

/* Collective. Gives every rank the layers that have ended since the last take. If ranks disagree
 * about them, it gives AM_ERR_MISMATCH, and the communicator stays usable. */
AM_API am_status am_trace_take(am_comm *comm, am_trace **trace);

/* The same in two local steps, for one thread that holds all ranks, or to carry the rows another
 * way. rows[r] is what rank r exported; free it with free(). */
AM_API am_status am_trace_export(am_comm *comm, void **rows, size_t *bytes);
AM_API am_status am_trace_assemble(const void *const *rows, const size_t *bytes, int ranks,
                                   am_trace **trace);

/* NULL if there is no such layer or rank. What they give lives as long as the trace. */
AM_API const am_trace_summary *am_trace_get_summary(const am_trace *trace);
AM_API const am_trace_layer *am_trace_get_layer(const am_trace *trace, size_t layer);
AM_API const am_trace_row *am_trace_get_row(const am_trace *trace, size_t layer, int rank);
AM_API void am_trace_destroy(am_trace *trace);

#endif
