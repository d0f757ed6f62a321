/* The CUDA module's entry point, and the functions that run on the program's own threads: the
 * driver's copies, and the events around an op. Each restores the thread's CUDA context. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/cuda/communicator.h"

const char *format_error(const char *format, ...)
{
    static _Thread_local char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

const char *cuda_error(const char *call, cudaError_t error)
{
    if (error == cudaSuccess)
        return NULL;
    cudaGetLastError(); /* or a later launch would be blamed for it */
    return format_error("%s: %s", call, cudaGetErrorString(error));
}

/* The runtime cannot tell a thread with no context from one on GPU 0, and to restore that device
 * would create a context there. The driver can. */
static __typeof__(cuCtxGetCurrent) *get_context;
static __typeof__(cuCtxSetCurrent) *set_context;

static void find_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    get_context = driver ? dlsym(driver, "cuCtxGetCurrent") : NULL;
    set_context = driver ? dlsym(driver, "cuCtxSetCurrent") : NULL;
}

static const char *switch_context(int index, void *stream, CUcontext *previous)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    if (stream == cudaStreamPerThread)
        return "cudaStreamPerThread would name another stream on the library's threads";
    if (!get_context || !set_context || get_context(previous) != CUDA_SUCCESS)
        return "CUDA's driver does not tell this thread's context";
    return CUDA(cudaSetDevice, index);
}

static const char *restore_context(CUcontext previous, const char *why)
{
    return set_context(previous) == CUDA_SUCCESS ? why : "cannot restore this thread's context";
}

#define ON_DEVICE(index, stream, call)                                    \
    __extension__({                                                       \
        CUcontext previous_;                                              \
        const char *why_not_ = switch_context(index, stream, &previous_); \
        why_not_ ? why_not_ : restore_context(previous_, call);           \
    })

static const char *describe(void *context, int index, am_device_info *info)
{
    (void)context;
    int count;
    struct cudaDeviceProp properties;
    TRY(CUDA(cudaGetDeviceCount, &count));
    if (index >= count)
        return format_error("there is no such device among the %d that this process sees", count);
    TRY(CUDA(cudaGetDeviceProperties, &properties, index));
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, properties.name);
    info->memory_bytes = properties.totalGlobalMem;
    info->compute_units = properties.multiProcessorCount;
    return NULL;
}

/* A two-dimensional copy needs a pitch of at least the run's length, and below 2 GiB. */
static const char *copy_runs(const am_device_runs *runs, bool in, cudaStream_t stream)
{
    size_t bytes = runs->bytes, pitch = (size_t)runs->pitch;
    if (runs->count > 1 && pitch >= bytes && pitch < INT32_MAX)
        return in ? CUDA(cudaMemcpy2DAsync, runs->device, pitch, runs->host, bytes, bytes,
                         runs->count, cudaMemcpyHostToDevice, stream)
                  : CUDA(cudaMemcpy2DAsync, runs->host, bytes, runs->device, pitch, bytes,
                         runs->count, cudaMemcpyDeviceToHost, stream);
    for (size_t i = 0; i < runs->count; i++) {
        char *device = (char *)runs->device + (ptrdiff_t)i * runs->pitch,
             *host = (char *)runs->host + i * bytes;
        TRY(in ? CUDA(cudaMemcpyAsync, device, host, bytes, cudaMemcpyHostToDevice, stream)
               : CUDA(cudaMemcpyAsync, host, device, bytes, cudaMemcpyDeviceToHost, stream));
    }
    return NULL;
}

static const char *copy_in(void *context, int index, void *stream, const am_device_runs *runs)
{
    (void)context;
    return ON_DEVICE(index, stream, copy_runs(runs, true, stream));
}

static const char *copy_out(void *context, int index, void *stream, const am_device_runs *runs)
{
    (void)context;
    return ON_DEVICE(index, stream, copy_runs(runs, false, stream));
}

static const char *fence(void *context, int index, void *stream)
{
    (void)context;
    return ON_DEVICE(index, stream, CUDA(cudaStreamSynchronize, stream));
}

static void *allocate_staging(void *context, int index, size_t bytes)
{
    (void)context;
    void *memory = NULL;
    return ON_DEVICE(index, NULL, CUDA(cudaHostAlloc, &memory, bytes, cudaHostAllocPortable))
               ? NULL
               : memory;
}

static const char *free_events(void *subject)
{
    struct op_events *events = subject;
    const char *why = events->ready ? CUDA(cudaEventDestroy, events->ready) : NULL;
    keep_error(&why, events->done ? CUDA(cudaEventDestroy, events->done) : NULL);
    free(events);
    return why;
}

static const char *record(struct op_events *events, cudaStream_t stream)
{
    enum cudaStreamCaptureStatus capture;
    TRY(CUDA(cudaStreamIsCapturing, stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return "the stream is being captured, and a graph could not repeat the ranks' check";
    TRY(CUDA(cudaEventCreateWithFlags, &events->ready, cudaEventDisableTiming));
    TRY(CUDA(cudaEventCreateWithFlags, &events->done, cudaEventDisableTiming));
    return CUDA(cudaEventRecord, events->ready, stream);
}

static const char *record_stream(int index, void *stream, void **result)
{
    struct op_events *events = *result = calloc(1, sizeof *events);
    if (!events)
        return "out of memory";
    const char *why = ON_DEVICE(index, stream, record(events, stream));
    keep_error(&why, why ? free_events(events) : NULL);
    return why;
}

static const char *wait_for_op(int index, void *stream, void *events)
{
    return ON_DEVICE(index, stream,
                     CUDA(cudaStreamWaitEvent, stream, ((struct op_events *)events)->done, 0));
}

__attribute__((visibility("default"))) const struct am__backend am_backend = {
    AM__BACKEND_VERSION,
    {sizeof(am_driver), "CUDA", NULL, copy_in, copy_out, fence, describe, allocate_staging},
    record_stream,
    wait_for_op,
    free_events,
    open_comm,
    enqueue_op,
    query_comm,
    abort_ops,
    close_comm,
};
