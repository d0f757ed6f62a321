/* The CUDA backend's communicator: bounded scratch memory, and a transport to the other ranks,
 * which is NCCL or peer access. Its ops share the scratch, so each waits for the one before,
 * whatever streams or graphs they are in. */
#pragma once

#include "device/backend.h"
#include "device/cuda/runtime.h"

/* What one step sends to one rank, and receives from it. */
struct peer_io {
    const char *send_buffer;
    size_t send_bytes, receive_bytes;
    char *receive_buffer; /* where the transport may put the data */
    const char *received; /* where it then lies, until the next step */
};

struct communicator;

struct transport {
    const char *name;
    /* Collective. If it cannot serve, it fails on all ranks, and is closed. */
    const char *(*open)(struct communicator *comm);
    /* One step: carries out comm->io. `same_for_all`: each rank sends all others the same. */
    const char *(*exchange)(struct communicator *comm, bool same_for_all);
    /* Optional: orders the stream after the others' reading, so that buffers are free again. */
    const char *(*release)(struct communicator *comm);
    /* Optional: enqueues a contiguous op as one call of the transport's, if that has one. */
    const char *(*enqueue_whole)(struct communicator *comm, bool *done);
    void (*abort)(struct communicator *comm);        /* optional */
    const char *(*check)(struct communicator *comm); /* optional */
    /* Frees the state. Takes the scratch with it if others may still read that. */
    void (*close)(struct communicator *comm, bool is_busy);
};

extern const struct transport nccl_transport, peer_transport;

enum { FORKED_STREAM, REDUCING_STREAM, WATCHING_STREAM, STREAMS };
enum {
    LAST_OP,          /* replays record it too */
    LAST_CAPTURED_OP, /* for the ops of one graph */
    WATCHED,          /* where LAST_OP stood when the watcher looked */
    PIPELINE,
    EVENTS
};

struct communicator {
    struct am__device_config config;
    int blocks; /* for a kernel */
    const struct transport *transport;
    void *state;         /* the transport's */
    bool sends_in_place; /* else only from the scratch */
    bool shares_memory;  /* ranks read each other's buffers directly */
    cudaStream_t streams[STREAMS];
    cudaEvent_t events[EVENTS];

    /* Two send buffers, which steps use in turn, and a receive buffer; each has a slot per rank. */
    char *scratch;
    size_t slot;
    unsigned steps;
    struct peer_io io[AM__MOST_DEVICE_RANKS];

    /* The op being enqueued. */
    struct am__op_desc *desc;
    cudaStream_t stream;
    size_t chunk;
    bool more; /* this rank has another chunk, or the transport needs its part in one */

    uint64_t capture; /* the latest that an op was in */
    struct pooled_event *pool, *spare_events;
    unsigned busy_polls; /* the watcher's */
};

static inline char *slot_of(const struct communicator *comm, unsigned buffer, int rank)
{
    return comm->scratch + (buffer * (size_t)comm->config.size + (size_t)rank) * comm->slot;
}

static inline char *send_slot(const struct communicator *comm, int rank)
{
    return slot_of(comm, comm->steps % 2, rank);
}

enum { RECEIVE_BUFFER = 2 };

/* Collective: infos[r] becomes rank r's `info`. */
#define HOST_ALL_GATHER(comm, info, infos) \
    (comm)->config.all_gather((comm)->config.context, info, infos, sizeof *(infos))
/* Collective: fails on all ranks if any gives a reason. */
const char *agree(struct communicator *comm, const char *why);

/* Enqueues comm->desc on comm->stream. */
const char *enqueue_collective(struct communicator *comm);

/* As in am__backend. */
const char *open_comm(const struct am__device_config *config, void **result,
                      const char **transport);
const char *enqueue_op(void *subject, struct am__op_desc *desc);
const char *fork_op(void *subject, struct am__op_desc *desc);
const char *join_op(void *subject, struct am__op_desc *desc);
const char *poll_comm(void *subject, bool *moved, bool *idle);
void abort_ops(void *subject);
const char *close_comm(void *subject);
