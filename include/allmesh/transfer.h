/* Broadcasting what is too large for one call: in bounded chunks, with progress, and resumably.
 * Counts are in elements, or in blocks for a packed type. */
#ifndef ALLMESH_TRANSFER_H
#define ALLMESH_TRANSFER_H

#include "call.h"

/* How a transfer is cut into chunks. */
typedef struct am_plan {
    size_t elements;
    size_t width; /* bytes in an element */
    size_t chunk_elements;
} am_plan;

/* Chunks hold as many whole elements as fit in `budget` bytes. */
AM_API am_status am_plan_init(size_t elements, size_t width, size_t budget, am_plan *plan);

/* All are 0 for an invalid plan. */
AM_API size_t am_plan_bytes(const am_plan *plan);
AM_API size_t am_plan_chunks(const am_plan *plan);
AM_API size_t am_plan_largest_chunk(const am_plan *plan); /* in bytes */

/* The first `elements` are in place on this rank. */
typedef struct am_progress {
    size_t elements, total_elements;
    size_t chunks, total_chunks;
    size_t restored; /* of those, the elements that did not have to move to this rank */
} am_progress;

/* Stored forms, which every later release can read. Stored progress loads only with the plan that
 * it was stored with. */
enum { AM_PLAN_STORED_BYTES = 48, AM_PROGRESS_STORED_BYTES = 64 };
AM_API am_status am_plan_store(const am_plan *plan, unsigned char stored[AM_PLAN_STORED_BYTES]);
AM_API am_status am_plan_load(const void *stored, size_t bytes, am_plan *plan);
AM_API am_status am_progress_store(const am_progress *progress, const am_plan *plan,
                                   unsigned char stored[AM_PROGRESS_STORED_BYTES]);
AM_API am_status am_progress_load(const void *stored, size_t bytes, const am_plan *plan,
                                  am_progress *progress);

/* Copies a range of the root's vector, and leaves the rest of the others' alone. `stream` is of the
 * vector's device. */
AM_API am_status am_broadcast_range(am_comm *comm, const am_tensor *vector, am_range range,
                                    int root, void *stream);

/* What moves of one chunk, for a caller that already knows what each rank lacks. */
typedef struct am_chunk {
    size_t count; /* elements that move, from the chunk's start; the same on all ranks */
    bool wanted;  /* by this rank. The root reads a chunk that it wants, even if no other does */
} am_chunk;

/* The functions run on the calling thread, and must not use the communicator. A failure that one
 * returns stops this rank before its next chunk, and is the result of the call on every rank. */
typedef struct am_transfer {
    size_t struct_size; /* sizeof(am_transfer) */
    void *data;
    size_t count;
    am_dtype dtype;
    int root;
    am_plan plan;
    size_t resume; /* elements that all ranks are trusted to hold: a chunk's start, or the end */

    /* Compare digests with the root's, and move to each rank only the chunks that differ. */
    bool verify;
    size_t absent;  /* when verifying: elements at the end that this rank need not even look at */
    bool bystander; /* this rank takes part, but receives nothing */

    /* Optional. Runs once at the start, and once after each chunk is in place. */
    am_status (*on_progress)(const am_progress *progress, void *context);
    /* Instead of `data`, for what does not fit in memory: a chunk's bytes, by their offset. The
     * root reads, the others write, in order; when verifying, they read too. */
    am_status (*read)(void *chunk, am_range bytes, void *context);
    am_status (*write)(const void *chunk, am_range bytes, void *context);
    void *context;

    am_device device; /* of `data` */
    void *stream;     /* of that device */
    double timeout;   /* seconds without progress; default: the communicator's */
    am_stats *stats;  /* optional: summed over the chunks */

    /* Optional, on all ranks or none: one for each chunk of the plan. Nothing is then compared, and
     * `verify` only checks what arrives. */
    const am_chunk *chunks;
} am_transfer;

/* Collective. A function's failure, a bad argument, or a disagreement about root, count, type,
 * plan, resume point, verifying or the chunks' counts, leaves the communicator usable. */
AM_API am_status am_broadcast_chunked(am_comm *comm, const am_transfer *transfer);

#endif
