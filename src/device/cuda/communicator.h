/* The CUDA backend's device communicator: a stream of its own, bounded scratch memory, and a
 * transport to the other ranks, which is NCCL or peer access. One thread uses it: the library's
 * device worker. */
#pragma once

#include "device/backend.h"
#include "device/cuda/errors.h"

/* Recorded on the program's stream before an op, and on the communicator's after it. */
struct op_events {
    cudaEvent_t ready, done;
};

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
    size_t state_bytes;
    /* Collective. If it cannot serve, it says why in *refusal, on all ranks alike. */
    const char *(*open)(struct communicator *comm, const char **refusal);
    /* One step: carries out comm->io. `same_for_all`: each rank sends all others the same. *more
     * tells whether this rank has another step, and becomes true if it must take part in one
     * anyway. */
    const char *(*exchange)(struct communicator *comm, bool same_for_all, bool *more);
    /* Optional: orders the stream after the others' reading, so that buffers are free again. */
    const char *(*release)(struct communicator *comm);
    /* Optional: puts the op on the stream in the transport's own way, if it has one. */
    const char *(*reduce_inexactly)(struct communicator *comm, struct am__op_desc *desc,
                                    bool *done);
    const char *(*abort)(struct communicator *comm); /* optional */
    const char *(*check)(struct communicator *comm); /* optional */
    /* Takes the scratch with it if others may still read that. */
    const char *(*close)(struct communicator *comm);
};

extern const struct transport nccl_transport, peer_transport;

struct communicator {
    struct am__device_config config;
    cudaStream_t stream;
    int blocks; /* for a kernel */
    const struct transport *transport;
    void *state;         /* the transport's; it starts out zeroed */
    bool sends_in_place; /* else only from the scratch */
    bool shares_memory;  /* ranks read each other's buffers directly */

    /* Two send buffers, which steps use in turn, and a receive buffer; each has a slot per rank. */
    char *scratch;
    size_t slot;
    unsigned steps;
    struct peer_io io[AM__MOST_DEVICE_RANKS];

    cudaEvent_t progress_event;
    size_t untracked; /* launches since it was recorded, about */
    bool event_pending, moved;
    struct am__op_desc *desc; /* of the op being enqueued */
};

static inline char *send_slot(const struct communicator *comm, int rank)
{
    return comm->scratch +
           (comm->steps % 2 * (size_t)comm->config.size + (size_t)rank) * comm->slot;
}

static inline char *receive_slot(const struct communicator *comm, int rank)
{
    return comm->scratch + (2 * (size_t)comm->config.size + (size_t)rank) * comm->slot;
}

/* Collective: infos[r] becomes rank r's `info`. */
const char *host_all_gather(struct communicator *comm, const void *info, void *infos, size_t bytes);
/* Collective: *all becomes whether it was true for all. */
const char *host_all_true(struct communicator *comm, bool *all);

/* Sleeps a little, unless it is time to give up. */
const char *back_off(struct communicator *comm, unsigned tries);
/* Before more work: keeps the stream's backlog short of where CUDA would block a launch. */
const char *throttle(struct communicator *comm, size_t launches);

/* As in am__backend. */
const char *open_comm(const struct am__device_config *config, void **result,
                      const char **transport);
const char *enqueue_op(void *subject, struct am__op_desc *desc);
const char *query_comm(void *subject, bool *moved, bool *idle);
void abort_ops(void *subject);
const char *close_comm(void *subject);
