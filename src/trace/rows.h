/* A row is one rank's record of one layer, as it is kept and as am_trace_export gives it. An export
 * is a heading and then rows, each followed by its values and its traffic. Any change needs a new
 * version. */
#pragma once

#include "allmesh/trace.h"

enum { AM__ROWS_VERSION = 1, AM__NAME_BYTES = 64, AM__MOST_VALUES = 32 };

#define AM__ROWS_MAGIC "amrows\r\n"

struct am__rows_heading {
    char magic[8];
    uint32_t version;
    int32_t rank, ranks;
    uint32_t unused;
    uint64_t rows, dropped;
};

struct am__value {
    char name[AM__NAME_BYTES];
    int64_t kind, value;
};

struct am__sent {
    uint64_t rows, bytes;
};

struct am__traffic {
    int64_t rank; /* as the job numbers them; in an export, as the communicator does, or -1 */
    struct am__sent sent;
};

struct am__row {
    char name[AM__NAME_BYTES];
    int64_t index;
    uint64_t order, collectives, exchanges, messages;
    uint64_t items_in, items_out, rows_received, chunks_received;
    int64_t start, end, waiting;
    uint32_t values, destinations; /* values are sorted by name */
};

static inline struct am__value *am__values_of(const struct am__row *row)
{
    return (struct am__value *)(row + 1);
}

static inline struct am__traffic *am__traffic_of(const struct am__row *row)
{
    return (struct am__traffic *)(am__values_of(row) + row->values);
}

static inline size_t am__row_bytes(const struct am__row *row)
{
    return sizeof *row + row->values * sizeof(struct am__value) +
           row->destinations * sizeof(struct am__traffic);
}
