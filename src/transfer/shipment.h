/* One chunked broadcast in progress. Its chunks go in batches: ranks first tell each other which of
 * a batch's chunks they lack, and then those are carried. */
#pragma once

#include "comm/control_gather.h"
#include "transfer/digest.h"
#include "transfer/plan.h"

enum { AM__BATCH_CHUNKS = 256 };

struct am__shipment {
    am_comm *comm;
    am_transfer transfer;
    bool is_root;
    char *scratch[2]; /* without `data`, or if that is on a device: for even and odd chunks */
    struct am__staging staging;
    struct am__view on_device; /* if its stage is set */
    size_t restored;
    am_stats stats;

    am_status status; /* of this rank's own functions; it stops at the first failure */
    struct am__text failure;
    bool stopped; /* by that, or by another rank's */

    /* The batch at hand. Each rank's answer holds the set of chunks that it lacks. */
    size_t first, end;
    size_t compared; /* chunks before this have the root's digest below */
    struct am__control_gather poll;
    struct am__digest digests[AM__BATCH_CHUNKS];
};

static inline bool am__lacks(const struct am__shipment *shipment, int rank, size_t chunk)
{
    size_t index = chunk - shipment->first;
    return shipment->poll.answers[rank].words[index / 64] >> index % 64 & 1;
}

char *am__chunk_place(const struct am__shipment *shipment, size_t chunk);

/* These do nothing once the rank has stopped, and stop it if they fail. The root loads a chunk to
 * send, another rank stores one that it has received, and all then report it. */
struct am__digest am__load_chunk(struct am__shipment *shipment, size_t chunk);
void am__store_chunk(struct am__shipment *shipment, size_t chunk, struct am__digest digest);
void am__report_progress(struct am__shipment *shipment, size_t chunks, bool restored);

/* Digests what this rank holds of a chunk. */
struct am__digest am__examine_chunk(struct am__shipment *shipment, size_t chunk);

/* Makes a call of the library's own, for the caller to run. */
struct am__task *am__shipment_task(const struct am__shipment *shipment, struct am__task *task,
                                   am_call call);

/* Fails only with the communicator. */
am_status am__carry_batch(struct am__shipment *shipment);
