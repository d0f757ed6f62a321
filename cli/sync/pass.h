/* One pass over the manifest, batch by batch. Ranks first compare a batch (compare.c), and then
 * move the pieces that any of them lacks (deliver.c). */
#pragma once

#include "sync/progress_bar.h"
#include "sync/receiver.h"
#include "sync/source_reader.h"

struct sync {
    am_comm *comm;
    int rank, size; /* as the job was started */
    const char *source;
    struct manifest manifest;
    struct destination destination;
    struct first_error error;      /* on rank 0, it stops all ranks */
    struct first_error dest_error; /* stops only this rank's writing */
    uint64_t received;
};

struct pass {
    struct sync *sync;
    struct batch batch;
    struct source_reader reader; /* rank 0's */
    struct receiver *receiver;
    struct progress_bar bar;
    uint64_t earlier; /* bytes of the batches before this one */
};

/* All fail with the communicator, or with rank 0's error. */
am_status sync_files(struct sync *sync);
am_status compare_batch(struct pass *pass);
am_status deliver_batch(struct pass *pass);

#define TRY(call)                 \
    do {                          \
        am_status tried = (call); \
        if (tried != AM_OK)       \
            return tried;         \
    } while (0)
