/* What a device's module may offer beside its driver: collectives of its own. The library checks
 * and orders the calls, and the module puts them on the device. Functions return NULL, or else why
 * they failed. Any change here, or in am__view, needs a new AM__BACKEND_VERSION. */
#pragma once

#include "allmesh/call.h"
#include "allmesh/device.h"
#include "tensor/view.h"

enum { AM__BACKEND_VERSION = 1, AM__MOST_MEMBERS = 128 };

enum am__device_mode {
    AM__MAY_USE_NCCL = 1,
    AM__MAY_USE_PEER = 2,
    AM__MUST_NOT_STAGE = 4,
    AM__INEXACT = 8,
    AM__CHECKS_LATER = 16
};

/* A range of a view's bytes. */
struct am__piece {
    struct am__view view;
    size_t start, end;
};

/* One member's part in a call. Each sends outgoing[m] to member m, and has incoming[m] from it. In
 * a reduction, m reduces what all send it, and it is the result that comes. */
struct am__device_job {
    am_kind kind;
    am_op op;
    am_dtype dtype;
    size_t width;
    int root;
    bool in_place;
    struct am__piece *outgoing, *incoming;
    double *factors;
    void *mark;

    const char *algorithm; /* these three are for the module to fill in */
    size_t steps, kernels;
};

/* The members of a lane: all ranks of a communicator, or the sender and receiver of messages. */
struct am__crew {
    int index; /* of the device */
    int size, own;
    bool for_messages;
    unsigned mode;
    size_t chunk; /* the most that one step may move, or 0 */
    void *context;
    /* An all-to-all on the host. With `briefly`, it gives up after about a second. */
    const char *(*swap)(void *context, const void *in, void *out, size_t bytes, bool briefly);
    /* Whether to give up waiting: the communicator has failed, or the deadline has passed. */
    const char *(*heed)(void *context);
};

struct am__backend {
    int version;
    am_driver driver;

    /* For any thread. A job begins after what was on the stream when that was marked. Joining has
     * the stream wait for the job, once that is enqueued. */
    const char *(*mark)(int index, void *stream, void **mark);
    const char *(*join)(int index, void *stream, void *mark);
    const char *(*unmark)(void *mark);

    /* For the lane's one thread. Opening is collective; it gives no transport if there is no way
     * but staging, and the lane is then, as after a failure, only to be closed. */
    const char *(*open)(const struct am__crew *crew, void **lane, const char **transport);
    const char *(*enqueue)(void *lane, struct am__device_job *job);
    /* Whether some of the work has ended since the last look, and whether all has. */
    const char *(*watch)(void *lane, bool *moved, bool *idle);
    /* Ends what the device is waiting for, if it can. */
    void (*abort)(void *lane);
    const char *(*close)(void *lane);
};
