/* Calling CUDA's runtime. The module's functions return NULL, or why they failed, in a buffer of
 * the calling thread. */
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

const char *format_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *cuda_error(const char *call, cudaError_t error);

#define CUDA(function, ...) cuda_error(#function, function(__VA_ARGS__))

#define TRY(call)                  \
    do {                           \
        const char *why_ = (call); \
        if (why_)                  \
            return why_;           \
    } while (0)

/* The calling thread's state, which comes back when the module has finished with it. */
struct scope {
    CUcontext context;
    enum cudaStreamCaptureMode mode;
};

const char *enter_device(int index, struct scope *scope);
void leave_device(struct scope *scope);

/* Lasts until the function returns. Every entry to the module begins so: a call to CUDA may create
 * a context on GPU 0, or spoil a graph that some thread is capturing. */
#define ENTER_DEVICE(index)             \
    struct scope before_;               \
    TRY(enter_device(index, &before_)); \
    struct scope scope_ __attribute__((cleanup(leave_device), unused)) = before_
