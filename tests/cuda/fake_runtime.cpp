// A test double of CUDA's devices and contexts, and the counts and failures that tests ask for.
// FAKE_GPUS says how many GPUs there are.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "fake.hpp"

namespace
{

struct Process {
    std::mutex mutex;
    std::atomic<int> calls_until_failure{-1};
    std::map<std::string, long> counts;
    std::set<int> contexts;
} &process = *new Process;

thread_local int context = -1;
thread_local long own_launches;

int gpu_count()
{
    return getenv("FAKE_GPUS") ? atoi(getenv("FAKE_GPUS")) : 1;
}

} // namespace

// A call on a thread that has no context makes one on GPU 0.
int current_gpu()
{
    std::lock_guard lock(process.mutex);
    context = std::max(context, 0);
    process.contexts.insert(context);
    return context;
}

void require(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "the test double of CUDA: %s\n", rule);
    abort();
}

void count(const char *what, long change)
{
    std::lock_guard lock(process.mutex);
    process.counts[what] += change;
    own_launches += !strcmp(what, "launches");
}

long fake_count(const char *what)
{
    std::lock_guard lock(process.mutex);
    return !strcmp(what, "own launches") ? own_launches
           : !strcmp(what, "contexts")   ? long(process.contexts.size())
                                         : process.counts[what];
}

bool fails()
{
    return process.calls_until_failure >= 0 && process.calls_until_failure-- == 0;
}

void fake_fail_after(int calls)
{
    process.calls_until_failure = calls;
}

extern "C" const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorNoDevice                 ? "no CUDA-capable device is detected"
           : error == cudaErrorNoKernelImageForDevice ? "no kernel image is available"
                                                      : "a made-up failure";
}

API(cudaSetDevice, int gpu)
{
    ENTER;
    context = gpu;
    return current_gpu() < gpu_count() ? cudaSuccess : cudaErrorInvalidDevice;
}
// A context is one more than its GPU's number.
extern "C" CUresult cuCtxGetCurrent(CUcontext *result)
{
    *result = reinterpret_cast<CUcontext>(intptr_t(context) + 1);
    return CUDA_SUCCESS;
}
extern "C" CUresult cuCtxSetCurrent(CUcontext given)
{
    context = int(reinterpret_cast<intptr_t>(given)) - 1;
    return CUDA_SUCCESS;
}
API(cudaGetDeviceCount, int *count)
{
    ENTER;
    return (*count = gpu_count()) ? cudaSuccess : cudaErrorNoDevice;
}
API(cudaDeviceGetAttribute, int *value, cudaDeviceAttr, int)
{
    ENTER;
    *value = 1;
    return cudaSuccess;
}
API(cudaDeviceGetStreamPriorityRange, int *least, int *greatest)
{
    ENTER;
    *least = *greatest = 0;
    return cudaSuccess;
}

API(cudaGetDeviceProperties, cudaDeviceProp *facts, int gpu)
{
    ENTER;
    *facts = {};
    strcpy(facts->name, "a test double");
    facts->uuid.bytes[0] = char(gpu);
    facts->totalGlobalMem = arena_bytes;
    facts->multiProcessorCount = 1;
    return cudaSuccess;
}
