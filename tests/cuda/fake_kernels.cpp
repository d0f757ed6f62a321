// A test double of the launches. What each thread does is the GPU's own source. With FAKE_OLD_GPU
// there is no image of them for the GPU, and with FAKE_SLOW_REDUCTIONS those take 40 ms.
#include <unistd.h>

#include <cstdlib>

#include "device/cuda/kernel_bodies.hpp"
#include "fake.hpp"

template <class Args, class... Types> static void run(const Args &args, List<Types...>, int type)
{
    constexpr size_t threads = 3;
    void (*const bodies[])(const Args &, size_t, size_t) = {run_thread<Types>...};
    for (size_t thread = 0; thread < threads; thread++)
        bodies[type](args, thread, threads);
}

cudaError_t load_kernels()
{
    MAY_FAIL(cudaErrorUnknown);
    return getenv("FAKE_OLD_GPU") ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

static void reach_view(am__view &view, size_t offset, size_t bytes, int gpu)
{
    reach(locate(view, offset + bytes - 1), 1, gpu);
    char *first = locate(view, offset);
    view.base = reach(first, 1, gpu) - (first - view.base);
}

cudaError_t launch_copy(const copy *sent, int, cudaStream_t stream)
{
    MAY_FAIL(cudaErrorUnknown);
    enqueue(stream, [args = *sent, gpu = gpu_of(stream)]() mutable {
        reach_view(args.to, args.to_offset, args.bytes, gpu);
        reach_view(args.from, args.from_offset, args.bytes, gpu);
        run(args, Units(), unit_of(args));
    });
    return cudaSuccess;
}

extern "C" void reduce_on_host(const reduction *args)
{
    run(*args, AllRules(), int(args->dtype - AM_F16));
}

cudaError_t launch_reduction(const reduction *sent, int, cudaStream_t stream)
{
    MAY_FAIL(cudaErrorUnknown);
    count("unfinished reductions");
    enqueue(stream, [args = *sent, gpu = gpu_of(stream),
                     is_slow = getenv("FAKE_SLOW_REDUCTIONS")]() mutable {
        if (is_slow)
            usleep(40000);
        args.out = reach(args.out, args.bytes, gpu);
        for (int part = 0; part < args.parts; part++)
            args.inputs[part] = reach(args.inputs[part], args.bytes, gpu);
        reduce_on_host(&args);
        count("unfinished reductions", -1);
    });
    return cudaSuccess;
}
