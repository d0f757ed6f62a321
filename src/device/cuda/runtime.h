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

/* The calling thread's state, while the module works on it. */
struct scope {
    CUcontext context;
    enum cudaStreamCaptureMode mode;
};

const char *enter_device(int index, struct scope *scope);
const char *leave_device(struct scope *scope, const char *why);

/* Every entry to the module goes through this: a call to CUDA may create a context on GPU 0, or
 * spoil a graph that some thread is capturing. */
#define ON_DEVICE(index, call)                               \
    __extension__({                                          \
        struct scope scope_;                                 \
        const char *why_not_ = enter_device(index, &scope_); \
        why_not_ ? why_not_ : leave_device(&scope_, call);   \
    })

/* For cleaning up, which goes on after a failure. */
static inline void keep_error(const char **why, const char *another)
{
    *why = another ? another : *why;
}
