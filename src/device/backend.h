/* The interface of a backend: a device's module that runs collectives itself, besides being a
 * driver. The library checks and orders the calls, and the backend enqueues them on the device.
 *
 * Functions return NULL, or else why they failed. Any change to the layout of these structs, or
 * of am__view, needs a new AM__BACKEND_VERSION. */
#pragma once

#include <pthread.h>

#include "allmesh/call.h"
#include "allmesh/device.h"
#include "tensor/view.h"

enum { AM__BACKEND_VERSION = 3, AM__MOST_DEVICE_RANKS = 128 };

enum am__device_mode {
    AM__MAY_USE_NCCL = 1,
    AM__MAY_USE_PEER = 2,
    AM__MUST_NOT_STAGE = 4,
    AM__INEXACT = 8
};

/* A range of a view's bytes. */
struct am__view_range {
    struct am__view view;
    size_t start, length;
};

/* One rank's part in a device op. It sends outgoing[r] to rank r, and receives incoming[r] from it.
 * In a reduction, r reduces what all ranks send it, and what is received is the result. */
struct am__op_desc {
    am_kind kind;
    am_op op;
    am_dtype dtype;
    size_t width;
    int root;
    int peer; /* of a message; negative in a collective */
    bool in_place;
    bool one_shot;   /* each rank sends all its input to all, and reduces its own result */
    bool contiguous; /* on all ranks: see am__has_contiguous_parts */
    struct am__view_range *outgoing, *incoming;
    double *factors;
    void *stream;
    uint64_t capture; /* from find_capture */
    void *event;      /* from fork, or NULL */

    const char *algorithm; /* these three are for the module to fill in */
    size_t steps, kernels;
};

struct am__device_config {
    int index; /* of the device */
    int size, rank;
    bool spans_hosts;
    unsigned mode;
    size_t chunk;   /* the most that one step may move, or 0 */
    double timeout; /* for opening, in seconds */
    void *context;
    /* On the host: an all-to-all, or only the part of `peer` if that is not negative. */
    const char *(*exchange)(void *context, int peer, const void *in, void *out, size_t bytes);
    const char *(*all_gather)(void *context, const void *in, void *out, size_t bytes);
    am_status (*start_thread)(pthread_t *, const char *name, void *(*run)(void *), void *subject);
};

struct am__backend {
    int version;
    am_driver driver;

    /* Gives a number for the graph into which the stream is being captured, or 0. */
    const char *(*find_capture)(int index, void *stream, uint64_t *capture);

    /* Collective. If only staging is possible it gives no transport; then, as after a failure,
     * the communicator can only be closed. */
    const char *(*open)(const struct am__device_config *config, void **comm,
                        const char **transport);
    /* One thread at a time. The op goes on its stream, unless it has been forked. */
    const char *(*enqueue)(void *comm, struct am__op_desc *desc);
    /* A forked op runs beside its stream: after the stream's work at the fork, and before the work
     * that follows the join. One thread at a time calls these two. */
    const char *(*fork)(void *comm, struct am__op_desc *desc);
    const char *(*join)(void *comm, struct am__op_desc *desc);

    /* For the watcher: whether the device may have moved on since the last poll, and has ended. */
    const char *(*poll)(void *comm, bool *moved, bool *idle);
    /* Ends what the device is waiting for, if it can. It does not wait. */
    void (*abort)(void *comm);
    /* What cannot be freed stays. */
    const char *(*close)(void *comm);
};
