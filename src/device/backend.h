/* The interface of a backend: a device's module that runs collectives itself, besides being a
 * driver. The library checks and orders the calls, and the backend enqueues them on the device.
 *
 * Functions return NULL, or else why they failed. Any change to the layout of these structs, or
 * of am__view, needs a new AM__BACKEND_VERSION. */
#pragma once

#include "allmesh/call.h"
#include "allmesh/device.h"
#include "tensor/view.h"

enum { AM__BACKEND_VERSION = 1, AM__MOST_DEVICE_RANKS = 128 };

enum am__device_mode {
    AM__MAY_USE_NCCL = 1,
    AM__MAY_USE_PEER = 2,
    AM__MUST_NOT_STAGE = 4,
    AM__INEXACT = 8,
    AM__CHECKS_LATER = 16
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
    bool in_place;
    struct am__view_range *outgoing, *incoming;
    double *factors;
    void *events; /* from record_stream */

    const char *algorithm; /* these three are for the module to fill in */
    size_t steps, kernels;
};

/* Of a device communicator: all ranks of an am_comm, or the sender and receiver of messages. */
struct am__device_config {
    int index; /* of the device */
    int size, rank;
    bool for_messages;
    unsigned mode;
    size_t chunk; /* the most that one step may move, or 0 */
    void *context;
    /* An all-to-all on the host. The short timeout is about a second. */
    const char *(*all_to_all)(void *context, const void *in, void *out, size_t bytes,
                              bool short_timeout);
    /* Whether to give up waiting: the communicator has failed, or the deadline has passed. */
    const char *(*check_abort)(void *context);
};

struct am__backend {
    int version;
    am_driver driver;

    /* For any thread. An op begins after the work that its stream had when it was recorded. Once
     * the op is enqueued, wait_for_op makes the stream's later work wait for it. */
    const char *(*record_stream)(int index, void *stream, void **events);
    const char *(*wait_for_op)(int index, void *stream, void *events);
    const char *(*free_events)(void *events);

    /* For the device worker's thread. Opening a device communicator is collective. If only staging
     * is possible it gives no transport; then, as after a failure, it can only be closed. */
    const char *(*open)(const struct am__device_config *config, void **comm,
                        const char **transport);
    const char *(*enqueue)(void *comm, struct am__op_desc *desc);
    /* Whether some of the work has ended since the last query, and whether all has. */
    const char *(*query)(void *comm, bool *moved, bool *idle);
    /* Ends what the device is waiting for, if it can. */
    void (*abort)(void *comm);
    const char *(*close)(void *comm);
};
