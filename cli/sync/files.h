/* One pass over the manifest, which sends each file to the ranks that write. */
#pragma once

#include "sync/destination.h"

struct sync {
    am_comm *comm;
    int rank, size; /* as the job was started */
    const char *source;
    struct manifest manifest;
    struct destination destination;
    struct first_error error;
    uint64_t received;
};

/* Fails with the communicator, or with rank 0's error. A receiver's error stops only itself.
 */
am_status sync_files(struct sync *sync);
