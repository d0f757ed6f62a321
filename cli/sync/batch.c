#include "sync/batch.h"

/* A batch is compared before any of it moves, and should still be cached then. */
enum { BATCH_BYTES = 1 << 30 };

/* Its entry is NULL at the end. */
static struct piece piece_after(const struct piece *last, const struct manifest *manifest)
{
    bool goes_on = last && !ends_entry(last);
    const struct entry *entry =
        goes_on ? last->entry : manifest_next(manifest, last ? last->entry : NULL);
    uint64_t start = goes_on ? last->bytes.start + last->bytes.length : 0;
    uint64_t left = entry && S_ISREG(entry->mode) ? entry->stamp.size - start : 0;
    return (struct piece){entry, {start, left < manifest->chunk ? left : manifest->chunk}};
}

bool batch_next(struct batch *batch, const struct manifest *manifest)
{
    struct piece next =
        piece_after(batch->count ? &batch->pieces[batch->count - 1] : NULL, manifest);
    batch->count = 0;
    batch->held = batch->absent = batch->source.holes = (struct piece_set){0};
    for (size_t bytes = 0; next.entry && batch->count < BATCH_PIECES && bytes < BATCH_BYTES;) {
        batch->pieces[batch->count++] = next;
        bytes += next.bytes.length;
        next = piece_after(&next, manifest);
    }
    return batch->count;
}
