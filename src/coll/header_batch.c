#include "coll/header_batch.h"

#include <stdlib.h>

#include "reduce/partial.h"

static size_t record_bytes(size_t header_bytes)
{
    return sizeof(struct am__record) + am__round_up(header_bytes, sizeof(uint64_t));
}

bool am__batch_reserve(struct am__batch *batch, size_t bytes)
{
    if (bytes <= batch->room)
        return true;
    char *buffer = realloc(batch->buffer, bytes);
    if (buffer)
        *batch = (struct am__batch){buffer, batch->bytes, bytes};
    return buffer;
}

static void set_length(struct am__batch *batch, uint64_t bytes)
{
    batch->bytes = bytes;
    memcpy(batch->buffer, &bytes, sizeof bytes);
}

void am__batch_of_one(struct am__batch *batch, uint32_t ranks, size_t header_bytes)
{
    char *header = (char *)am__batch_first(batch);
    ((struct am__record *)header)[-1] = (struct am__record){ranks, (uint32_t)header_bytes};
    memset(header + header_bytes, 0, -header_bytes % sizeof(uint64_t));
    set_length(batch, AM__BATCH_FRONT + record_bytes(header_bytes));
}

const struct am__record *am__batch_next(const struct am__batch *batch, const struct am__record *at)
{
    const char *next =
        at ? (const char *)at + record_bytes(at->bytes) : batch->buffer + AM__BATCH_FRONT;
    return next < batch->buffer + batch->bytes ? (const struct am__record *)next : NULL;
}

int am__batch_ranks(const struct am__batch *batch, int most)
{
    size_t ranks = 0;
    if (batch->bytes % sizeof(uint64_t))
        return 0;
    for (const struct am__record *record = NULL; (record = am__batch_next(batch, record));) {
        size_t left = batch->bytes - (size_t)((const char *)record - batch->buffer);
        ranks += record->ranks;
        if (!record->ranks || ranks > (size_t)most || record->bytes < sizeof(uint64_t) ||
            record_bytes(record->bytes) > left)
            return 0;
    }
    return (int)ranks;
}

static bool concatenate(struct am__batch *held, struct am__batch *other, bool other_first)
{
    struct am__batch *front = other_first ? other : held, *back = other_first ? held : other;
    size_t added = back->bytes - AM__BATCH_FRONT;
    if (!am__batch_reserve(front, front->bytes + added))
        return false;
    memcpy(front->buffer + front->bytes, back->buffer + AM__BATCH_FRONT, added);
    set_length(front, front->bytes + added);
    struct am__batch joined = *front, spare = *back;
    *held = joined;
    *other = spare;
    return true;
}

bool am__batch_merge(struct am__batch *held, struct am__batch *other, bool other_first,
                     const struct am__reduction *reduction)
{
    const struct am__record *ours = am__batch_next(held, NULL),
                            *theirs = am__batch_next(other, NULL);
    struct am__header *header = am__batch_first(held);
    const struct am__header *their_header = am__batch_first(other);
    if (am__signature_of(header->word) != am__signature_of(their_header->word) ||
        header->word == AM__MISMATCHED) {
        int ranks = am__batch_ranks(held, AM_MAX_RANKS) + am__batch_ranks(other, AM_MAX_RANKS);
        header->word = AM__MISMATCHED;
        am__batch_of_one(held, (uint32_t)ranks, sizeof header->word);
        return true;
    }
    if (!(header->word & AM__MERGES) || header->word != their_header->word ||
        ours->bytes != theirs->bytes || am__batch_next(held, ours) || am__batch_next(other, theirs))
        return concatenate(held, other, other_first);
    if (reduction && ours->bytes > sizeof header->word)
        am__merge(reduction, header->short_payload, their_header->short_payload,
                  header->short_payload,
                  (ours->bytes - sizeof header->word) / am__partial_width(reduction));
    am__batch_of_one(held, ours->ranks + theirs->ranks, ours->bytes);
    return true;
}
