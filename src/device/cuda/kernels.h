/* Launching the CUDA module's two kernels: a strided copy, and a reduction. Nothing needs
 * alignment, but 16 bytes of it are fastest. */
#pragma once

#include <cuda_runtime_api.h>

#include "allmesh/dtype.h"
#include "tensor/view_struct.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { MOST_PARTS = 128 };

struct copy {
    struct am__view to, from;
    size_t to_offset, from_offset, bytes;
};

/* `out` may be one of the inputs. */
struct reduction {
    char *out;
    size_t bytes;
    am_dtype dtype;
    am_op op;
    int parts;
    const char *inputs[MOST_PARTS];
    double factors[MOST_PARTS];
};

/* Loading a kernel at its first launch may wait for others, which may be waiting for peers. */
cudaError_t load_kernels(void);
cudaError_t launch_copy(const struct copy *args, int most_blocks, cudaStream_t stream);
cudaError_t launch_reduction(const struct reduction *args, int most_blocks, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
