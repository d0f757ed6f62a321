/* The module's entry, and what the program's own threads call. They get their context back. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/cuda/lane.h"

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

static const char *enter(int index, void *stream, CUcontext *previous)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    if (stream == cudaStreamPerThread)
        return "cudaStreamPerThread would name another stream on the library's threads";
    if (!get_context || !set_context || get_context(previous) != CUDA_SUCCESS)
        return "CUDA's driver does not tell this thread's context";
    return CUDA(cudaSetDevice, index);
}

static const char *leave(CUcontext previous, const char *why)
{
    return set_context(previous) == CUDA_SUCCESS ? why : "cannot restore this thread's context";
}

#define ON_DEVICE(index, stream, call)                           \
    __extension__({                                              \
        CUcontext previous_;                                     \
        const char *refusal_ = enter(index, stream, &previous_); \
        refusal_ ? refusal_ : leave(previous_, call);            \
    })

static const char *describe(void *context, int index, am_device_info *info)
{
    (void)context;
    int count;
    struct cudaDeviceProp facts;
    TRY(CUDA(cudaGetDeviceCount, &count));
    if (index >= count)
        return complain("there is no such device among the %d that this process sees", count);
    TRY(CUDA(cudaGetDeviceProperties, &facts, index));
    snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, facts.name);
    info->memory_bytes = facts.totalGlobalMem;
    info->compute_units = facts.multiProcessorCount;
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

static const char *unmark(void *subject)
{
    struct mark *mark = subject;
    const char *why = mark->ready ? CUDA(cudaEventDestroy, mark->ready) : NULL;
    keep(&why, mark->done ? CUDA(cudaEventDestroy, mark->done) : NULL);
    free(mark);
    return why;
}

static const char *record(struct mark *mark, cudaStream_t stream)
{
    enum cudaStreamCaptureStatus capture;
    TRY(CUDA(cudaStreamIsCapturing, stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return "the stream is being captured, and a graph could not repeat the ranks' check";
    TRY(CUDA(cudaEventCreateWithFlags, &mark->ready, cudaEventDisableTiming));
    TRY(CUDA(cudaEventCreateWithFlags, &mark->done, cudaEventDisableTiming));
    return CUDA(cudaEventRecord, mark->ready, stream);
}

static const char *mark_stream(int index, void *stream, void **result)
{
    struct mark *mark = *result = calloc(1, sizeof *mark);
    if (!mark)
        return "out of memory";
    const char *why = ON_DEVICE(index, stream, record(mark, stream));
    keep(&why, why ? unmark(mark) : NULL);
    return why;
}

static const char *join_stream(int index, void *stream, void *mark)
{
    return ON_DEVICE(index, stream,
                     CUDA(cudaStreamWaitEvent, stream, ((struct mark *)mark)->done, 0));
}

__attribute__((visibility("default"))) const struct am__backend am_backend = {
    AM__BACKEND_VERSION,
    {sizeof(am_driver), "CUDA", NULL, copy_in, copy_out, fence, describe, allocate_staging},
    mark_stream,
    join_stream,
    unmark,
    open_lane,
    enqueue_job,
    watch_lane,
    abort_lane,
    close_lane,
};
