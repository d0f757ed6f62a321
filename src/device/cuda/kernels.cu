#include <algorithm>
#include <array>

#include "device/cuda/kernel_bodies.hpp"

enum { BLOCK_THREADS = 256 };

template <class Type, class Args>
__global__ void __launch_bounds__(BLOCK_THREADS) kernel(const __grid_constant__ Args args)
{
    run_thread<Type>(args, size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x,
                     size_t(gridDim.x) * BLOCK_THREADS);
}

template <class Args, class... Types> static auto kernels_for(List<Types...>)
{
    return std::array{reinterpret_cast<const void *>(&kernel<Types, Args>)...};
}

template <class Args>
static cudaError_t launch(const void *function, const Args *args, size_t unit, int most_blocks,
                          cudaStream_t stream)
{
    size_t blocks = (args->bytes + unit * BLOCK_THREADS - 1) / (unit * BLOCK_THREADS);
    void *arguments[] = {const_cast<Args *>(args)};
    return cudaLaunchKernel(function, unsigned(std::min<size_t>(blocks, most_blocks)),
                            BLOCK_THREADS, arguments, 0, stream);
}

cudaError_t launch_copy(const copy *args, int most_blocks, cudaStream_t stream)
{
    if (args->to.ndim == 0 && args->from.ndim == 0)
        return cudaMemcpyAsync(args->to.base + args->to_offset, args->from.base + args->from_offset,
                               args->bytes, cudaMemcpyDefault, stream);
    int unit = unit_of(*args);
    return launch(kernels_for<copy>(Units())[unit], args, 1 << unit, most_blocks, stream);
}

cudaError_t launch_reduction(const reduction *args, int most_blocks, cudaStream_t stream)
{
    return launch(kernels_for<reduction>(AllRules())[args->dtype - AM_F16], args, GROUP_BYTES,
                  most_blocks, stream);
}

cudaError_t load_kernels(void)
{
    cudaFuncAttributes properties;
    cudaError_t error = cudaSuccess;
    for (auto function : kernels_for<reduction>(AllRules()))
        error = error ? error : cudaFuncGetAttributes(&properties, function);
    for (auto function : kernels_for<copy>(Units()))
        error = error ? error : cudaFuncGetAttributes(&properties, function);
    return error;
}
