/* The CUDA module's entry points, and the driver's copies. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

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
    return error == cudaSuccess ? NULL : format_error("%s: %s", call, cudaGetErrorString(error));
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

const char *enter_device(int index, struct scope *scope)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    if (!get_context || !set_context || get_context(&scope->context) != CUDA_SUCCESS)
        return "CUDA's driver does not tell this thread's context";
    TRY(CUDA(cudaSetDevice, index));
    scope->mode = cudaStreamCaptureModeRelaxed;
    const char *why = CUDA(cudaThreadExchangeStreamCaptureMode, &scope->mode);
    if (why)
        set_context(scope->context);
    return why;
}

void leave_device(struct scope *scope)
{
    cudaThreadExchangeStreamCaptureMode(&scope->mode);
    set_context(scope->context);
}

static const char *capture_of(cudaStream_t stream, uint64_t *capture)
{
    enum cudaStreamCaptureStatus status;
    unsigned long long id = 0;
    if (stream == cudaStreamPerThread)
        return "cudaStreamPerThread would name another stream on the library's threads";
#if CUDART_VERSION >= 13000
    TRY(CUDA(cudaStreamGetCaptureInfo, stream, &status, &id, NULL, NULL, NULL, NULL));
#else
    TRY(CUDA(cudaStreamGetCaptureInfo, stream, &status, &id, NULL, NULL, NULL));
#endif
    *capture = status == cudaStreamCaptureStatusNone ? 0 : id + 1;
    return status == cudaStreamCaptureStatusInvalidated ? "the capture has been invalidated" : NULL;
}

static const char *find_capture(int index, void *stream, uint64_t *capture)
{
    ENTER_DEVICE(index);
    return capture_of(stream, capture);
}

static const char *refuse_capture(cudaStream_t stream)
{
    uint64_t capture;
    TRY(capture_of(stream, &capture));
    return capture ? "the stream is being captured, and staging cannot be replayed" : NULL;
}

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
static const char *copy_runs(int index, cudaStream_t stream, const am_device_runs *runs, bool in)
{
    size_t bytes = runs->bytes, pitch = (size_t)runs->pitch;
    ENTER_DEVICE(index);
    TRY(refuse_capture(stream));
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
    return copy_runs(index, stream, runs, true);
}

static const char *copy_out(void *context, int index, void *stream, const am_device_runs *runs)
{
    (void)context;
    return copy_runs(index, stream, runs, false);
}

static const char *fence(void *context, int index, void *stream)
{
    (void)context;
    ENTER_DEVICE(index);
    TRY(refuse_capture(stream));
    return CUDA(cudaStreamSynchronize, stream);
}

static void *allocate_staging(void *context, int index, size_t bytes)
{
    (void)context;
    void *memory = NULL;
    struct scope scope;
    if (enter_device(index, &scope))
        return NULL;
    cudaError_t error = cudaHostAlloc(&memory, bytes, cudaHostAllocPortable);
    leave_device(&scope);
    return error == cudaSuccess ? memory : NULL;
}

__attribute__((visibility("default"))) const struct am__backend am_backend = {
    AM__BACKEND_VERSION,
    {sizeof(am_driver), "CUDA", NULL, copy_in, copy_out, fence, describe, allocate_staging},
    find_capture,
    open_comm,
    enqueue_op,
    fork_op,
    join_op,
    poll_comm,
    abort_ops,
    close_comm,
};
