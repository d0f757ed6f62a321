/* Moves the pieces of a batch that any rank lacks, in one chunked broadcast. Small pieces share a
 * chunk, which goes to each rank that lacks any of them. */
#include <stdlib.h>

#include "console.h"
#include "sync/pass.h"

/* With few enough, a receiver creates one chunk's files while rank 0 reads the next one's. */
enum { CHUNK_PIECES = 512 };

struct delivery {
    struct pass *pass;
    size_t count, largest;
    am_chunk chunks[BATCH_PIECES];
    size_t first_piece[BATCH_PIECES + 1];
    uint64_t passed[BATCH_PIECES]; /* the batch's bytes up to a chunk's end, sent or not */
};

static void pack_chunks(struct delivery *delivery)
{
    const struct batch *batch = &delivery->pass->batch;
    uint64_t budget = delivery->pass->sync->manifest.chunk, passed = 0;
    am_chunk *chunk = NULL;
    for (size_t i = 0, pieces = 0; i < batch->count; i++) {
        size_t length = batch->pieces[i].bytes.length;
        passed += length;
        if (!is_sent(batch, i))
            continue;
        if (!chunk || pieces == CHUNK_PIECES || chunk->count + length > budget) {
            delivery->first_piece[delivery->count] = i;
            chunk = &delivery->chunks[delivery->count++];
            pieces = 0;
        }
        pieces++;
        chunk->count += length;
        chunk->wanted |= has_piece(&batch->lacked, i);
        delivery->passed[delivery->count - 1] = passed;
        delivery->largest = chunk->count > delivery->largest ? chunk->count : delivery->largest;
    }
    delivery->first_piece[delivery->count] = batch->count;
}

static am_status store_chunk(const void *chunk, am_range bytes, void *context)
{
    const struct delivery *delivery = context;
    struct pass *pass = delivery->pass;
    const struct batch *batch = &pass->batch;
    const size_t *first = &delivery->first_piece[bytes.start / delivery->largest];
    const char *data = chunk;
    for (size_t i = first[0]; i < first[1]; i++) {
        if (!is_sent(batch, i))
            continue;
        if (has_piece(&batch->lacked, i)) {
            pass->sync->received += batch->pieces[i].bytes.length;
            receiver_store(pass->receiver, i, data);
        }
        data += batch->pieces[i].bytes.length;
    }
    return AM_OK;
}

/* Rank 0 stores what its own DEST lacks as it reads it. */
static am_status load_chunk(void *chunk, am_range bytes, void *context)
{
    const struct delivery *delivery = context;
    struct pass *pass = delivery->pass;
    const size_t *first = &delivery->first_piece[bytes.start / delivery->largest];
    char *data = chunk;
    for (size_t i = first[0]; i < first[1]; i++) {
        if (!is_sent(&pass->batch, i))
            continue;
        if (!source_read(&pass->reader, &pass->batch, i, data))
            return AM_ERR_SYSTEM;
        data += pass->batch.pieces[i].bytes.length;
    }
    return store_chunk(chunk, bytes, context);
}

static am_status show_progress(const am_progress *progress, void *context)
{
    const struct delivery *delivery = context;
    struct pass *pass = delivery->pass;
    if (progress->chunks)
        progress_bar_update(&pass->bar, pass->earlier + delivery->passed[progress->chunks - 1]);
    return AM_OK;
}

am_status deliver_batch(struct pass *pass)
{
    struct delivery *delivery = allocated(calloc(1, sizeof *delivery));
    delivery->pass = pass;
    pack_chunks(delivery);
    size_t span = delivery->count * delivery->largest;
    am_transfer transfer = {.struct_size = sizeof transfer,
                            .count = span,
                            .dtype = AM_U8,
                            .plan = {span, 1, delivery->largest},
                            .verify = true,
                            .on_progress = pass->sync->rank ? NULL : show_progress,
                            .read = load_chunk,
                            .write = store_chunk,
                            .context = delivery,
                            .chunks = delivery->chunks};
    am_status status = span ? am_broadcast_chunked(pass->sync->comm, &transfer) : AM_OK;
    free(delivery);
    return status;
}
