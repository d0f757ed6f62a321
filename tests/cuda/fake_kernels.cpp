// A test double of the launches. What each thread does is the GPU's own source.
#include "device/cuda/threads.hpp"
#include "fake.hpp"

constexpr size_t threads = 3;

cudaError_t load_kernels()
{
    MAY_FAIL(cudaErrorUnknown);
    return cudaSuccess;
}

static void reach_view(am__view &view, size_t offset, size_t bytes, int gpu)
{
    reach(locate(view, offset + bytes - 1), 1, gpu);
    char *first = locate(view, offset);
    view.base = reach(first, 1, gpu) - (first - view.base);
}

cudaError_t launch_copy(const copy *given, int, cudaStream_t stream)
{
    MAY_FAIL(cudaErrorUnknown);
    enqueue(stream, [order = *given, gpu = gpu_of(stream)]() mutable {
        reach_view(order.to, order.to_offset, order.bytes, gpu);
        reach_view(order.from, order.from_offset, order.bytes, gpu);
        for (size_t thread = 0; thread < threads; thread++)
            with_unit(order,
                      [&](auto unit) { copy_in_thread<decltype(unit)>(order, thread, threads); });
    });
    return cudaSuccess;
}

extern "C" void reduce_on_host(const reduction *order)
{
    for (size_t thread = 0; thread < threads; thread++)
        with_rules(order->dtype,
                   [&](auto rules) { reduce_in_thread<decltype(rules)>(*order, thread, threads); });
}

cudaError_t launch_reduction(const reduction *given, int, cudaStream_t stream)
{
    MAY_FAIL(cudaErrorUnknown);
    enqueue(stream, [order = *given, gpu = gpu_of(stream)]() mutable {
        order.out = reach(order.out, order.bytes, gpu);
        for (int part = 0; part < order.parts; part++)
            order.inputs[part] = reach(order.inputs[part], order.bytes, gpu);
        reduce_on_host(&order);
    });
    return cudaSuccess;
}
