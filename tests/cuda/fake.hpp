// What the test doubles of CUDA and NCCL share. Their state lies in memory that forks share too.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <new>

#include "fake.h"

void require(bool condition, const char *rule);
void count(const char *what, long change = 1);

constexpr size_t arena_bytes = size_t(1) << 36;
char *shared_memory(size_t bytes);

template <class T> T *make_shared_state()
{
    return new (shared_memory(sizeof(T))) T();
}

// The bytes behind a device's address. Ends the process if this one, on this GPU, may not use them.
char *reach(const void *address, size_t bytes, int gpu);
int current_gpu();
int gpu_of(cudaStream_t stream);
// Waits for all streams of the current GPU.
void await_gpu();

// A kernel or a copy.
void enqueue(cudaStream_t stream, std::function<void()> work);
// `node` runs now; or if the stream is being captured, at each launch of the graph. It appends
// work.
void submit(cudaStream_t stream, std::function<void(cudaStream_t)> node);
void append(cudaStream_t stream, std::function<void()> work);
void doze();

// Counts a call, and tells whether it is the one that fake_fail_after has chosen.
bool fails();
#define MAY_FAIL(result) \
    if (fails())         \
    return result

bool spoils_captures();
#define UNSAFE_IN_CAPTURE  \
    if (spoils_captures()) \
    return cudaErrorStreamCaptureUnsupported

#define API(name, ...) extern "C" cudaError_t name(__VA_ARGS__)
#define ENTER MAY_FAIL(cudaErrorUnknown)
