/* The state of one am_broadcast_chunked call. Chunks go in batches: ranks first tell each other
 * which of a batch's chunks they lack, and then only those are sent. Digests are XXH3-128. */
#pragma once

#include <xxhash.h>

#include "comm/control_gather.h"
#include "transfer/plan.h"

enum { AM__BATCH_CHUNKS = 256 };

struct am__transfer_state {
    am_comm *comm;
    am_transfer transfer;
    bool is_root;
    char *scratch[2]; /* without `data`, or if that is on a device: for even and odd chunks */
    struct am__staging staging;
    struct am__view on_device; /* if its staging is set */
    size_t restored;
    am_stats stats;

    am_status status; /* of this rank's own functions; it stops at the first failure */
    struct am__text failure;
    bool stopped; /* by that, or by another rank's */

    /* Chunks that other ranks may have to handle before this rank's next wait can end. It cannot
     * see them move, so each adds a timeout to that wait. */
    size_t backlog;

    /* The batch at hand. Each rank's answer holds the set of chunks that it lacks. */
    size_t first, end;
    size_t compared; /* chunks before this have the root's digest below */
    struct am__control_gather gather;
    XXH128_hash_t digests[AM__BATCH_CHUNKS];
};

static inline bool am__lacks(const struct am__transfer_state *state, int rank, size_t chunk)
{
    size_t index = chunk - state->first;
    return state->gather.answers[rank].words[index / 64] >> index % 64 & 1;
}

am_range am__chunk_range(const struct am__transfer_state *state, size_t chunk);
char *am__chunk_buffer(const struct am__transfer_state *state, size_t chunk);

/* These do nothing once the rank has stopped, and stop it if they fail. The root loads a chunk to
 * send, another rank stores one that it has received, and all then report it. */
XXH128_hash_t am__load_chunk(struct am__transfer_state *state, size_t chunk);
void am__store_chunk(struct am__transfer_state *state, size_t chunk, XXH128_hash_t digest);
void am__report_progress(struct am__transfer_state *state, size_t chunks, bool restored);

/* Digests what this rank holds of a chunk. */
XXH128_hash_t am__digest_chunk(struct am__transfer_state *state, size_t chunk);

/* This rank's timeout in seconds, or AM_FOREVER, for one chunk and `backlog` more. */
double am__transfer_timeout(const struct am__transfer_state *state, size_t backlog);

/* Makes a call of the library's own, for the caller to run. */
struct am__task *am__transfer_task(const struct am__transfer_state *state, struct am__task *task,
                                   am_call call);

/* Gathers and compares the first `count` words, which have these names in errors; "type" is an
 * am_dtype. A difference gives AM_ERR_MISMATCH on all ranks, and leaves the communicator usable. */
am_status am__check_parameters(struct am__control_gather *gather, am_status status,
                               const char *const *names, int count);

/* Fails only with the communicator. */
am_status am__broadcast_batch(struct am__transfer_state *state);
