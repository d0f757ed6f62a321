/* A test double for the network: all ranks of a job in one thread, joined by streams in memory.
 *
 * Time passes in ticks. What a rank sends in one tick can be received in the next, or with a seed
 * some ticks later and a few bytes at a time. Nothing is ever told beside the streams, so one
 * rank's failure does not reach the others. */
#pragma once

#include "support/check.h"

struct scenario {
    int size;
    int ranks_per_host;
    size_t chunk_bytes; /* 0: as users get it */
    uint64_t seed;      /* 0: no delays, and no short transfers */
    /* Optional: may alter bytes on their way. `offset` counts all that any rank has sent. */
    void (*tamper)(unsigned char *bytes, size_t count, size_t offset, const void *context);
    const void *context;
};

struct usage_of_network {
    int sockets;
    size_t bytes_sent;
};

struct simulation;

struct simulation *simulation_open(struct scenario scenario);
void simulation_close(struct simulation *simulation);

am_comm *simulated_comm(const struct simulation *simulation, int rank);
struct usage_of_network simulated_usage(const struct simulation *simulation, int rank);

/* Advances the posted calls until none can move. Returns the ticks in which data arrived. */
int simulation_settle(struct simulation *simulation);
