/* A batch is the headers of a run of ranks, as they travel between hosts. Each record is a count of
 * ranks, a length and a header, padded to 8 bytes. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "coll/header.h"
#include "reduce/reduce.h"

/* In the place of a slot's stamp, so that am__slot_bytes works on the header. */
struct am__record {
    uint32_t ranks;
    uint32_t bytes;
};

struct am__batch {
    char *buffer; /* its length in bytes, this word included, and then its records */
    size_t bytes, room;
};

enum { AM__BATCH_FRONT = sizeof(uint64_t) };

/* Keeps the contents. */
bool am__batch_reserve(struct am__batch *batch, size_t bytes);

static inline struct am__header *am__batch_first(const struct am__batch *batch)
{
    return (struct am__header *)(batch->buffer + AM__BATCH_FRONT + sizeof(struct am__record));
}

/* Makes it a single record, of the header that lies at its front. */
void am__batch_of_one(struct am__batch *batch, uint32_t ranks, size_t header_bytes);

/* The ranks that it covers, or 0 unless it is well-formed and they are at most `most`. */
int am__batch_ranks(const struct am__batch *batch, int most);

/* The record after `at`, or with NULL the first. */
const struct am__record *am__batch_next(const struct am__batch *batch, const struct am__record *at);

/* Adds the neighbouring subtree's batch, which this may spoil. If signatures differ, all that is
 * left is AM__MISMATCHED. Equal headers that allow it become one, with `reduction` merging their
 * partials. */
bool am__batch_merge(struct am__batch *held, struct am__batch *other, bool other_first,
                     const struct am__reduction *reduction);
