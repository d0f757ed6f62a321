/* Tensors in an accelerator's memory. By default a call stages them: it copies them through
 * bounded host buffers. So its ranks may be on different kinds of device, or on none. */
#ifndef ALLMESH_DEVICE_H
#define ALLMESH_DEVICE_H

#include "tensor.h"

typedef struct am_device_info {
    am_device device; /* its kind and index */
    char name[128];
    uint64_t memory_bytes;
    int compute_units; /* a host's usable CPUs; a GPU's multiprocessors */
} am_device_info;

/* `count` runs of `bytes` each: `pitch` apart on the device, and side by side on the host. */
typedef struct am_device_runs {
    void *device;
    ptrdiff_t pitch; /* of either sign, or 0 */
    void *host;
    size_t bytes, count;
} am_device_runs;

/* All that the library needs of a kind of device. Several threads may call these at once. Each
 * returns NULL, or else why it failed, in text that lasts until that thread's next call. */
typedef struct am_driver {
    size_t struct_size; /* sizeof(am_driver) */
    const char *name;   /* static, for messages */
    void *context;

    /* In order with the stream's earlier work. They may return before the bytes have moved. */
    const char *(*copy_in)(void *context, int index, void *stream, const am_device_runs *runs);
    const char *(*copy_out)(void *context, int index, void *stream, const am_device_runs *runs);
    /* Returns once the stream's copies have ended. */
    const char *(*fence)(void *context, int index, void *stream);

    /* Optional. Fills in all but info->device, or fails if there is no such device. */
    const char *(*describe)(void *context, int index, am_device_info *info);
    /* Optional. Allocates host memory that suits the copies, such as pinned memory. It is never
     * freed. Returns NULL on failure. */
    void *(*allocate_staging)(void *context, int index, size_t bytes);
} am_driver;

/* Adds a kind of device, for the rest of the process's life. CUDA needs no registering. */
AM_API am_status am_driver_register(const am_driver *driver, am_device_kind *kind);

AM_API am_status am_device_describe(am_device device, am_device_info *info);

/* Collective; call it once for a communicator. If all ranks are on CUDA devices, calls on their
 * tensors then go through NCCL or from GPU to GPU, and return as soon as they are enqueued. */
AM_API am_status am_comm_bind(am_comm *comm, am_device device);

/* What carries device tensors: "nccl", "peer" or "staging". */
AM_API const char *am_comm_backend(const am_comm *comm);

#endif
