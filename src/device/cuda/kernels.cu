#include "device/cuda/threads.hpp"

enum { BLOCK_THREADS = 256 };

template <class Rules>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_kernel(const __grid_constant__ reduction order)
{
    reduce_in_thread<Rules>(order, size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x,
                            size_t(gridDim.x) * BLOCK_THREADS);
}

template <class Unit>
__global__ void __launch_bounds__(BLOCK_THREADS) copy_kernel(const __grid_constant__ copy order)
{
    copy_in_thread<Unit>(order, size_t(blockIdx.x) * BLOCK_THREADS + threadIdx.x,
                         size_t(gridDim.x) * BLOCK_THREADS);
}

template <class Order>
static cudaError_t launch(void (*kernel)(Order), const Order *order, size_t unit, int most_blocks,
                          cudaStream_t stream)
{
    size_t blocks = (order->bytes + unit * BLOCK_THREADS - 1) / (unit * BLOCK_THREADS);
    void *arguments[] = {const_cast<Order *>(order)};
    return cudaLaunchKernel(kernel,
                            blocks < size_t(most_blocks) ? unsigned(blocks) : unsigned(most_blocks),
                            BLOCK_THREADS, arguments, 0, stream);
}

cudaError_t launch_copy(const copy *order, int most_blocks, cudaStream_t stream)
{
    if (order->to.ndim == 0 && order->from.ndim == 0)
        return cudaMemcpyAsync(order->to.base + order->to_offset,
                               order->from.base + order->from_offset, order->bytes,
                               cudaMemcpyDefault, stream);
    return with_unit(*order, [&](auto unit) {
        return launch(copy_kernel<decltype(unit)>, order, sizeof unit, most_blocks, stream);
    });
}

cudaError_t launch_reduction(const reduction *order, int most_blocks, cudaStream_t stream)
{
    return with_rules(order->dtype, [&](auto rules) {
        return launch(reduce_kernel<decltype(rules)>, order, GROUP_BYTES, most_blocks, stream);
    });
}

cudaError_t load_kernels(void)
{
    cudaFuncAttributes facts;
    cudaError_t error = cudaSuccess;
    for (am_dtype dtype = AM_F16; dtype <= AM_BOOL && error == cudaSuccess; dtype++)
        error = with_rules(dtype, [&](auto rules) {
            return cudaFuncGetAttributes(&facts, reduce_kernel<decltype(rules)>);
        });
    for (copy order = {{}, {}, 0, 0, 1}; order.bytes <= GROUP_BYTES && error == cudaSuccess;
         order.bytes *= 2)
        error = with_unit(order, [&](auto unit) {
            return cudaFuncGetAttributes(&facts, copy_kernel<decltype(unit)>);
        });
    return error;
}
