#include "device/cuda/kernel_bodies.hpp"

enum { BLOCK_THREADS = 256 };

template <class Rules>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_kernel(const __grid_constant__ reduction args)
{
    reduce_in_thread<Rules>(args, size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x,
                            size_t(gridDim.x) * BLOCK_THREADS);
}

template <class Unit>
__global__ void __launch_bounds__(BLOCK_THREADS) copy_kernel(const __grid_constant__ copy args)
{
    copy_in_thread<Unit>(args, size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x,
                         size_t(gridDim.x) * BLOCK_THREADS);
}

template <class Args>
static cudaError_t launch(void (*kernel)(Args), const Args *args, size_t unit, int most_blocks,
                          cudaStream_t stream)
{
    size_t blocks = (args->bytes + unit * BLOCK_THREADS - 1) / (unit * BLOCK_THREADS);
    void *arguments[] = {const_cast<Args *>(args)};
    return cudaLaunchKernel(kernel,
                            blocks < size_t(most_blocks) ? unsigned(blocks) : unsigned(most_blocks),
                            BLOCK_THREADS, arguments, 0, stream);
}

cudaError_t launch_copy(const copy *args, int most_blocks, cudaStream_t stream)
{
    if (args->to.ndim == 0 && args->from.ndim == 0)
        return cudaMemcpyAsync(args->to.base + args->to_offset, args->from.base + args->from_offset,
                               args->bytes, cudaMemcpyDefault, stream);
    return with_unit(*args, [&](auto unit) {
        return launch(copy_kernel<decltype(unit)>, args, sizeof unit, most_blocks, stream);
    });
}

cudaError_t launch_reduction(const reduction *args, int most_blocks, cudaStream_t stream)
{
    return with_rules(args->dtype, [&](auto rules) {
        return launch(reduce_kernel<decltype(rules)>, args, GROUP_BYTES, most_blocks, stream);
    });
}

cudaError_t load_kernels(void)
{
    cudaFuncAttributes properties;
    cudaError_t error = cudaSuccess;
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL && error == cudaSuccess; dtype++)
        error = with_rules(dtype, [&](auto rules) {
            return cudaFuncGetAttributes(&properties, reduce_kernel<decltype(rules)>);
        });
    for (copy args = {{}, {}, 0, 0, 1}; args.bytes <= GROUP_BYTES && error == cudaSuccess;
         args.bytes *= 2)
        error = with_unit(args, [&](auto unit) {
            return cudaFuncGetAttributes(&properties, copy_kernel<decltype(unit)>);
        });
    return error;
}
