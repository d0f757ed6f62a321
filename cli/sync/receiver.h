/* A writing rank's part in each batch: it looks at what DEST holds, digests that, and stores the
 * pieces that it lacked. After an error it does nothing, so that the rank can stay in the job. */
#pragma once

#include "sync/incoming_file.h"

struct receiver {
    struct destination *destination;
    struct batch *batch;
    struct held_file files[BATCH_PIECES]; /* each piece's file, as it was before the sync */
    struct held_file latest;              /* which may go on in the next batch */
    XXH128_hash_t digests[BATCH_PIECES];
    size_t stored; /* the pieces before this are done with */
    struct incoming_file incoming;
    struct flush_group group;
};

/* For a destination that writes, or not. */
struct receiver *receiver_create(struct destination *destination, struct batch *batch);

/* Flushes the files that are whole, and if all is `complete` the folders. */
void receiver_finish(struct receiver *receiver, bool complete);

/* The steps of a batch, each for its pieces in order. Looking also makes folders. */
void receiver_look(struct receiver *receiver, size_t index);
void receiver_digest(struct receiver *receiver, size_t index);
void receiver_compare(struct receiver *receiver);
bool receiver_copy_ahead(struct receiver *receiver); /* one step; returns whether more are left */
void receiver_store(struct receiver *receiver, size_t index, const void *data);
void receiver_end_batch(struct receiver *receiver);
