// A test double of CUDA's runtime. Each stream is a thread, which is now and then late, and device
// memory faults when the host touches it. FAKE_GPUS says how many there are, and with
// FAKE_NO_PEER_ACCESS they cannot read each other.
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <thread>

#include "fake.hpp"

struct CUevent_st {
    std::atomic<uint64_t> recorded, completed;
    std::atomic<bool> destroyed;
    bool exportable;
    int gpu;
    pid_t owner;
};

struct CUstream_st {
    int gpu;
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::function<void()>> work;
    uint64_t enqueued = 0, finished = 0;
    bool capturing = false, destroyed = false;
};

namespace
{

constexpr size_t arena_bytes = size_t(1) << 36, page = 4096;
constexpr uintptr_t hidden = uintptr_t(1) << 54;
char *const arena = static_cast<char *>(mmap(nullptr, arena_bytes, PROT_READ | PROT_WRITE,
                                             MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

struct Allocation {
    size_t bytes;
    int gpu;
    pid_t owner;
    std::atomic<int> *importers;
};

struct Exported {
    char *address;
    Allocation allocation;
};

struct Process {
    std::mutex mutex;
    std::map<uintptr_t, Allocation> allocations;
    std::set<std::pair<int, int>> access;
    std::map<int, cudaStream_t> default_streams;
    std::mutex streams_mutex;
    std::set<std::shared_ptr<CUstream_st>> streams;
    std::atomic<int> calls_until_failure{-1};
} &process = *new Process;

thread_local int current;

void require(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "the test double of CUDA: %s\n", rule);
    abort();
}

int gpu_count()
{
    return getenv("FAKE_GPUS") ? atoi(getenv("FAKE_GPUS")) : 1;
}

void serve(const std::shared_ptr<CUstream_st> &stream)
{
    std::minstd_rand rng(getpid());
    std::unique_lock lock(stream->mutex);
    for (;; stream->finished++, stream->changed.notify_all()) {
        stream->changed.wait(lock, [&] { return !stream->work.empty() || stream->destroyed; });
        if (stream->work.empty())
            break;
        auto work = std::move(stream->work.front());
        stream->work.pop_front();
        lock.unlock();
        if (rng() % 32 == 0)
            doze();
        work();
        lock.lock();
    }
    lock.unlock();
    std::lock_guard all(process.streams_mutex);
    process.streams.erase(stream);
}

cudaStream_t start_stream()
{
    auto stream = std::make_shared<CUstream_st>();
    stream->gpu = current;
    std::lock_guard lock(process.streams_mutex);
    process.streams.insert(stream);
    std::thread(serve, stream).detach();
    return stream.get();
}

void await(cudaStream_t stream)
{
    std::unique_lock lock(stream->mutex);
    stream->changed.wait(lock, [&, due = stream->enqueued] { return stream->finished >= due; });
}

void await_gpu()
{
    std::unique_lock lock(process.streams_mutex);
    auto streams = process.streams;
    lock.unlock();
    for (const auto &stream : streams)
        if (stream->gpu == current)
            await(stream.get());
}

cudaStream_t resolve(cudaStream_t stream)
{
    std::lock_guard lock(process.mutex);
    cudaStream_t &standard = process.default_streams[current];
    return stream ? stream : standard ? standard : standard = start_stream();
}

char *either(const void *address, size_t bytes, int gpu)
{
    return uintptr_t(address) & hidden ? reach(address, bytes, gpu) : (char *)address;
}

cudaEvent_t alive(cudaEvent_t event)
{
    require(!event->destroyed, "an event is used after its owner has destroyed it");
    return event;
}

} // namespace

char *shared_memory(size_t bytes)
{
    size_t used =
        reinterpret_cast<std::atomic<size_t> *>(arena)->fetch_add((bytes + 255) / 256 * 256);
    require(page + used + bytes <= arena_bytes,
            "its addresses, which it never reuses, have run out");
    return arena + page + used;
}

char *reach(const void *address, size_t bytes, int gpu)
{
    std::lock_guard lock(process.mutex);
    auto after = process.allocations.upper_bound(uintptr_t(address));
    require(after != process.allocations.begin(), "an address is in no allocation");
    auto &[start, allocation] = *std::prev(after);
    require(uintptr_t(address) + bytes <= start + allocation.bytes,
            "an access leaves its allocation");
    require(allocation.gpu == gpu || process.access.count({gpu, allocation.gpu}),
            "peer access is off");
    return reinterpret_cast<char *>(uintptr_t(address) ^ hidden);
}

int gpu_of(cudaStream_t stream)
{
    require(resolve(stream)->gpu == current, "a stream is of another GPU than the current one");
    return current;
}

void enqueue(cudaStream_t stream, std::function<void()> work)
{
    stream = resolve(stream);
    std::lock_guard lock(stream->mutex);
    stream->work.push_back(std::move(work));
    stream->enqueued++;
    stream->changed.notify_all();
}

void doze()
{
    usleep(50);
}

bool fails()
{
    return process.calls_until_failure >= 0 && process.calls_until_failure-- == 0;
}

#define API(name, ...) extern "C" cudaError_t name(__VA_ARGS__)
#define ENTER MAY_FAIL(cudaErrorUnknown)

extern "C" void fake_fail_after(int calls)
{
    process.calls_until_failure = calls;
}

extern "C" const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "a made-up failure";
}

API(cudaGetLastError)
{
    return cudaSuccess;
}
API(cudaGetDevice, int *gpu)
{
    ENTER;
    *gpu = current;
    return cudaSuccess;
}
API(cudaSetDevice, int gpu)
{
    ENTER;
    current = gpu;
    return gpu < gpu_count() ? cudaSuccess : cudaErrorInvalidDevice;
}
// A context is its GPU's number.
extern "C" CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = reinterpret_cast<CUcontext>(intptr_t(current));
    return CUDA_SUCCESS;
}
extern "C" CUresult cuCtxSetCurrent(CUcontext context)
{
    current = int(reinterpret_cast<intptr_t>(context));
    return CUDA_SUCCESS;
}
API(cudaThreadExchangeStreamCaptureMode, cudaStreamCaptureMode *)
{
    ENTER;
    return cudaSuccess;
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

API(cudaDeviceCanAccessPeer, int *can, int, int)
{
    ENTER;
    *can = !getenv("FAKE_NO_PEER_ACCESS");
    return cudaSuccess;
}

API(cudaDeviceEnablePeerAccess, int gpu, unsigned)
{
    ENTER;
    std::lock_guard lock(process.mutex);
    return process.access.insert({current, gpu}).second ? cudaSuccess
                                                        : cudaErrorPeerAccessAlreadyEnabled;
}

API(cudaHostAlloc, void **memory, size_t bytes, unsigned)
{
    ENTER;
    *memory = malloc(bytes);
    return cudaSuccess;
}

API(cudaMalloc, void **memory, size_t bytes)
{
    ENTER;
    uintptr_t address = uintptr_t(shared_memory(bytes + 1)) | hidden;
    std::lock_guard lock(process.mutex);
    process.allocations[address] = {bytes, current, getpid(),
                                    make_shared_state<std::atomic<int>>()};
    *memory = reinterpret_cast<void *>(address);
    return cudaSuccess;
}

API(cudaFree, void *memory)
{
    ENTER;
    await_gpu();
    std::lock_guard lock(process.mutex);
    Allocation allocation = process.allocations.at(uintptr_t(memory));
    require(allocation.owner == getpid() && !*allocation.importers,
            "memory is freed while another process has it");
    process.allocations.erase(uintptr_t(memory));
    uintptr_t first = ((uintptr_t(memory) ^ hidden) + page) / page * page;
    if (allocation.bytes > 2 * page)
        madvise(reinterpret_cast<void *>(first), (allocation.bytes / page - 1) * page, MADV_REMOVE);
    return cudaSuccess;
}

API(cudaIpcGetMemHandle, cudaIpcMemHandle_t *handle, void *memory)
{
    ENTER;
    std::lock_guard lock(process.mutex);
    Exported exported = {static_cast<char *>(memory), process.allocations.at(uintptr_t(memory))};
    memcpy(handle, &exported, sizeof exported);
    return cudaSuccess;
}

API(cudaIpcOpenMemHandle, void **memory, cudaIpcMemHandle_t handle, unsigned)
{
    ENTER;
    Exported exported;
    memcpy(&exported, &handle, sizeof exported);
    if (exported.allocation.owner == getpid() ||
        (exported.allocation.gpu != current && getenv("FAKE_NO_PEER_ACCESS")))
        return cudaErrorInvalidValue;
    std::lock_guard lock(process.mutex);
    exported.allocation.gpu = current;
    ++*exported.allocation.importers;
    process.allocations[uintptr_t(*memory = exported.address)] = exported.allocation;
    return cudaSuccess;
}

API(cudaIpcCloseMemHandle, void *memory)
{
    std::lock_guard lock(process.mutex);
    --*process.allocations.at(uintptr_t(memory)).importers;
    process.allocations.erase(uintptr_t(memory));
    ENTER;
    return cudaSuccess;
}

API(cudaMemcpy2DAsync, void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes,
    size_t rows, cudaMemcpyKind kind, cudaStream_t stream)
{
    ENTER;
    require(bytes <= to_pitch && bytes <= from_pitch, "a pitch is shorter than a row");
    require((kind != cudaMemcpyDeviceToHost) == bool(uintptr_t(to) & hidden) &&
                (kind != cudaMemcpyHostToDevice) == bool(uintptr_t(from) & hidden),
            "a copy goes the wrong way");
    enqueue(stream, [=, gpu = gpu_of(stream)] {
        char *target = either(to, (rows - 1) * to_pitch + bytes, gpu);
        const char *source = either(from, (rows - 1) * from_pitch + bytes, gpu);
        for (size_t row = 0; row < rows; row++)
            memcpy(target + row * to_pitch, source + row * from_pitch, bytes);
    });
    return cudaSuccess;
}

API(cudaMemcpyAsync, void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
    cudaStream_t stream)
{
    return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

API(cudaStreamCreateWithFlags, cudaStream_t *stream, unsigned)
{
    ENTER;
    *stream = start_stream();
    return cudaSuccess;
}
API(cudaStreamCreateWithPriority, cudaStream_t *stream, unsigned flags, int)
{
    return cudaStreamCreateWithFlags(stream, flags);
}
API(cudaStreamBeginCapture, cudaStream_t stream, cudaStreamCaptureMode)
{
    stream->capturing = true;
    return cudaSuccess;
}
API(cudaLaunchHostFunc, cudaStream_t stream, cudaHostFn_t function, void *data)
{
    enqueue(stream, [=] { function(data); });
    return cudaSuccess;
}

API(cudaStreamIsCapturing, cudaStream_t stream, cudaStreamCaptureStatus *status)
{
    ENTER;
    *status =
        resolve(stream)->capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

API(cudaStreamDestroy, cudaStream_t stream)
{
    ENTER;
    std::lock_guard lock(stream->mutex);
    stream->destroyed = true;
    stream->changed.notify_all();
    return cudaSuccess;
}

API(cudaStreamQuery, cudaStream_t stream)
{
    stream = resolve(stream);
    std::unique_lock lock(stream->mutex);
    // An event is seen to complete a moment before its thread has counted it.
    return stream->changed.wait_for(lock, std::chrono::milliseconds(100),
                                    [&] { return stream->finished == stream->enqueued; })
               ? cudaSuccess
               : cudaErrorNotReady;
}

API(cudaStreamSynchronize, cudaStream_t stream)
{
    await(resolve(stream));
    ENTER;
    return cudaSuccess;
}

API(cudaEventCreateWithFlags, cudaEvent_t *event, unsigned flags)
{
    ENTER;
    *event = make_shared_state<CUevent_st>();
    (*event)->exportable = flags == (cudaEventInterprocess | cudaEventDisableTiming);
    (*event)->gpu = current;
    (*event)->owner = getpid();
    return cudaSuccess;
}

API(cudaEventDestroy, cudaEvent_t event)
{
    ENTER;
    if (event->owner == getpid())
        alive(event)->destroyed = true;
    return cudaSuccess;
}
API(cudaEventQuery, cudaEvent_t event)
{
    ENTER;
    return alive(event)->completed >= event->recorded ? cudaSuccess : cudaErrorNotReady;
}

API(cudaEventRecord, cudaEvent_t event, cudaStream_t stream)
{
    ENTER;
    require(alive(event)->gpu == gpu_of(stream), "an event is recorded on another GPU");
    enqueue(stream, [event, record = ++event->recorded] { event->completed = record; });
    return cudaSuccess;
}

API(cudaStreamWaitEvent, cudaStream_t stream, cudaEvent_t event, unsigned)
{
    ENTER;
    enqueue(stream, [event, record = alive(event)->recorded.load()] {
        while (event->completed < record)
            doze();
    });
    return cudaSuccess;
}

API(cudaIpcGetEventHandle, cudaIpcEventHandle_t *handle, cudaEvent_t event)
{
    ENTER;
    memcpy(handle, &event, sizeof event);
    return event->exportable ? cudaSuccess : cudaErrorInvalidValue;
}

API(cudaIpcOpenEventHandle, cudaEvent_t *event, cudaIpcEventHandle_t handle)
{
    ENTER;
    memcpy(event, &handle, sizeof *event);
    return (*event)->owner == getpid() ? cudaErrorInvalidValue : cudaSuccess;
}
