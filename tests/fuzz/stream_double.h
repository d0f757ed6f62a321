/* A test double for the network: all ranks of a job in one thread, joined by streams in memory
 * whose bytes can be altered. It sends no control messages, so one rank's failure does not reach
 * the others. Unlike tests/sim/, it works under the sanitizers and the fuzzer. */
#pragma once

#include "support/check.h"

struct scenario {
    int size;
    int ranks_per_host;
    size_t chunk_bytes; /* 0: as users get it */
    /* Optional: may alter bytes on their way. `offset` counts all that any rank has sent. */
    void (*tamper)(unsigned char *bytes, size_t count, size_t offset, const void *context);
    const void *context;
};

struct stream_double;

struct stream_double *double_open(struct scenario scenario);
void double_close(struct stream_double *job);
am_comm *double_comm(const struct stream_double *job, int rank);

/* Advances the posted calls until none can move. */
void double_settle(struct stream_double *job);
