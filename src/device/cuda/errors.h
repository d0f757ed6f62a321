/* The CUDA module's functions return NULL, or why they failed, in a buffer of the calling
 * thread. */
#pragma once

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

/* For cleaning up, which goes on after a failure. */
static inline void keep_error(const char **why, const char *another)
{
    *why = another ? another : *why;
}
