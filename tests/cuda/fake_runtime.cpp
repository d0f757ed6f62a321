// A test double of CUDA's runtime. Each stream is a thread, which is now and then late, and device
// memory faults when the host touches it. FAKE_GPUS says how many there are, and with
// FAKE_NO_PEER_ACCESS they cannot read each other. With FAKE_PEER_TRAFFIC_IS_LOST they claim to,
// and read all ones. The rules of capture are those that cuda_runtime_api.h gives for each
// function.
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
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "fake.hpp"

// A replay runs the nodes one by one, in the order of their capture.
struct CUgraph_st {
    uint64_t id;
    std::vector<std::function<void(cudaStream_t)>> nodes;
    std::set<cudaStream_t> streams;
    bool invalid = false;
};

// The graph that a stream or an event is being captured into, and the nodes that it follows.
struct Capture {
    cudaGraph_t graph = nullptr;
    std::set<size_t> follows;
};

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
    bool destroyed = false;
    Capture capture;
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
    int home; // its GPU, also where it is imported
};

struct Exported {
    char *address;
    Allocation allocation;
};

struct Process {
    std::recursive_mutex mutex;
    std::map<uintptr_t, Allocation> allocations;
    std::set<std::pair<int, int>> access;
    std::map<int, cudaStream_t> default_streams;
    std::mutex streams_mutex;
    std::set<std::shared_ptr<CUstream_st>> streams;
    std::atomic<int> calls_until_failure{-1};
    std::map<std::string, long> counts;
    std::set<int> contexts;
    std::recursive_mutex capture_mutex; // for all captures
    std::set<cudaGraph_t> open_captures;
    std::map<cudaEvent_t, Capture> captured_events;
    uint64_t graphs = 0;
} &process = *new Process;

thread_local int context = -1;
thread_local long own_launches;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

// A call on a thread that has no context makes one on GPU 0.
int current_gpu()
{
    std::lock_guard lock(process.mutex);
    context = std::max(context, 0);
    process.contexts.insert(context);
    return context;
}

// cudaThreadExchangeStreamCaptureMode: in the global mode, an unsafe call spoils every capture.
bool spoils_captures()
{
    std::lock_guard lock(process.capture_mutex);
    if (capture_mode == cudaStreamCaptureModeRelaxed)
        return false;
    for (cudaGraph_t graph : process.open_captures)
        graph->invalid = true;
    return !process.open_captures.empty();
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
        work = nullptr;
        lock.lock();
    }
    lock.unlock();
    std::lock_guard all(process.streams_mutex);
    process.streams.erase(stream);
}

cudaStream_t start_stream()
{
    auto stream = std::make_shared<CUstream_st>();
    stream->gpu = current_gpu();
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
        if (stream->gpu == current_gpu())
            await(stream.get());
}

cudaStream_t resolve(cudaStream_t stream)
{
    std::lock_guard lock(process.mutex);
    cudaStream_t &standard = process.default_streams[current_gpu()];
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
    if (allocation.home != gpu && getenv("FAKE_PEER_TRAFFIC_IS_LOST"))
        return static_cast<char *>(memset(shared_memory(bytes), 0xFF, bytes));
    return reinterpret_cast<char *>(uintptr_t(address) ^ hidden);
}

int gpu_of(cudaStream_t stream)
{
    require(resolve(stream)->gpu == current_gpu(),
            "a stream is of another GPU than the current one");
    return current_gpu();
}

void submit(cudaStream_t stream, std::function<void(cudaStream_t)> node)
{
    stream = resolve(stream);
    std::unique_lock lock(process.capture_mutex);
    if (cudaGraph_t graph = stream->capture.graph) {
        stream->capture.follows.insert(graph->nodes.size());
        graph->nodes.push_back(std::move(node));
    } else {
        node(stream);
    }
}

void enqueue(cudaStream_t stream, std::function<void()> work)
{
    count("launches");
    submit(stream, [work = std::move(work)](cudaStream_t running) { append(running, work); });
}

void append(cudaStream_t stream, std::function<void()> work)
{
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
#define UNSAFE_IN_CAPTURE  \
    if (spoils_captures()) \
    return cudaErrorStreamCaptureUnsupported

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

API(cudaGetLastError)
{
    return cudaSuccess;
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
API(cudaThreadExchangeStreamCaptureMode, cudaStreamCaptureMode *mode)
{
    ENTER;
    std::swap(*mode, capture_mode);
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
    return process.access.insert({current_gpu(), gpu}).second ? cudaSuccess
                                                              : cudaErrorPeerAccessAlreadyEnabled;
}

API(cudaHostAlloc, void **memory, size_t bytes, unsigned)
{
    ENTER;
    UNSAFE_IN_CAPTURE;
    *memory = malloc(bytes);
    return cudaSuccess;
}

API(cudaMalloc, void **memory, size_t bytes)
{
    ENTER;
    UNSAFE_IN_CAPTURE;
    uintptr_t address = uintptr_t(shared_memory(bytes + 1)) | hidden;
    std::lock_guard lock(process.mutex);
    process.allocations[address] = {bytes, current_gpu(), getpid(),
                                    make_shared_state<std::atomic<int>>(), current_gpu()};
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
        (exported.allocation.gpu != current_gpu() && getenv("FAKE_NO_PEER_ACCESS")))
        return cudaErrorInvalidValue;
    std::lock_guard lock(process.mutex);
    exported.allocation.gpu = current_gpu();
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
API(cudaLaunchHostFunc, cudaStream_t stream, cudaHostFn_t function, void *data)
{
    enqueue(stream, [=] { function(data); });
    return cudaSuccess;
}

API(cudaStreamBeginCapture, cudaStream_t stream, cudaStreamCaptureMode)
{
    std::lock_guard lock(process.capture_mutex);
    stream->capture = {new CUgraph_st{process.graphs++, {}, {stream}}, {}};
    process.open_captures.insert(stream->capture.graph);
    return cudaSuccess;
}

API(cudaStreamGetCaptureInfo, cudaStream_t stream, cudaStreamCaptureStatus *status,
    unsigned long long *id, cudaGraph_t *, const cudaGraphNode_t **,
#if CUDART_VERSION >= 13000
    const cudaGraphEdgeData **,
#endif
    size_t *)
{
    ENTER;
    std::lock_guard lock(process.capture_mutex);
    cudaGraph_t graph = resolve(stream)->capture.graph;
    *status = graph ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    *id = graph ? graph->id : 0;
    return cudaSuccess;
}

API(cudaStreamEndCapture, cudaStream_t stream, cudaGraph_t *result)
{
    std::lock_guard lock(process.capture_mutex);
    cudaGraph_t graph = *result = stream->capture.graph;
    bool is_joined = stream->capture.follows.size() == graph->nodes.size();
    for (cudaStream_t member : graph->streams)
        member->capture = {};
    process.open_captures.erase(graph);
    for (auto &[event, capture] : process.captured_events)
        capture.graph = capture.graph == graph ? nullptr : capture.graph;
    return graph->invalid ? cudaErrorStreamCaptureInvalidated
           : is_joined    ? cudaSuccess
                          : cudaErrorStreamCaptureUnjoined;
}

API(cudaGraphInstantiate, cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long)
{
    *instance = reinterpret_cast<cudaGraphExec_t>(new CUgraph_st(*graph));
    return cudaSuccess;
}
API(cudaGraphLaunch, cudaGraphExec_t instance, cudaStream_t stream)
{
    for (const auto &node : reinterpret_cast<cudaGraph_t>(instance)->nodes)
        submit(stream, node);
    return cudaSuccess;
}
API(cudaGraphDestroy, cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}
API(cudaGraphExecDestroy, cudaGraphExec_t instance)
{
    return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(instance));
}

API(cudaStreamDestroy, cudaStream_t stream)
{
    ENTER;
    std::lock_guard lock(stream->mutex);
    stream->destroyed = true;
    stream->changed.notify_all();
    return cudaSuccess;
}

API(cudaStreamSynchronize, cudaStream_t stream)
{
    if (std::lock_guard lock(process.capture_mutex); resolve(stream)->capture.graph) {
        stream->capture.graph->invalid = true;
        return cudaErrorStreamCaptureUnsupported;
    }
    await(resolve(stream));
    ENTER;
    return cudaSuccess;
}

API(cudaEventCreateWithFlags, cudaEvent_t *event, unsigned flags)
{
    ENTER;
    count("events");
    *event = make_shared_state<CUevent_st>();
    (*event)->exportable = flags == (cudaEventInterprocess | cudaEventDisableTiming);
    (*event)->gpu = current_gpu();
    (*event)->owner = getpid();
    return cudaSuccess;
}

API(cudaEventDestroy, cudaEvent_t event)
{
    ENTER;
    current_gpu();
    if (event->owner == getpid())
        alive(event)->destroyed = true;
    return cudaSuccess;
}
API(cudaEventQuery, cudaEvent_t event)
{
    ENTER;
    UNSAFE_IN_CAPTURE;
    return alive(event)->completed >= event->recorded ? cudaSuccess : cudaErrorNotReady;
}

API(cudaEventRecordWithFlags, cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    ENTER;
    require(alive(event)->gpu == gpu_of(stream), "an event is recorded on another GPU");
    std::lock_guard lock(process.capture_mutex);
    const Capture &capture = resolve(stream)->capture;
    require(capture.graph || !flags, "an external record is outside a capture");
    if (capture.graph && !flags) {
        process.captured_events[event] = capture;
        return cudaSuccess;
    }
    process.captured_events.erase(event);
    submit(stream, [event](cudaStream_t running) {
        append(running, [event, record = ++event->recorded] {
            for (uint64_t seen = event->completed; seen < record;)
                event->completed.compare_exchange_weak(seen, record);
        });
    });
    return cudaSuccess;
}

API(cudaEventRecord, cudaEvent_t event, cudaStream_t stream)
{
    return cudaEventRecordWithFlags(event, stream, 0);
}

API(cudaStreamWaitEvent, cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    ENTER;
    std::lock_guard lock(process.capture_mutex);
    Capture &own = resolve(stream)->capture;
    if (auto found = process.captured_events.find(event); found != process.captured_events.end()) {
        const Capture &other = found->second;
        if (!other.graph || (own.graph && own.graph != other.graph))
            return cudaErrorCapturedEvent;
        own.graph = other.graph;
        own.graph->streams.insert(stream);
        own.follows.insert(other.follows.begin(), other.follows.end());
        return cudaSuccess;
    }
    if (own.graph && flags != cudaEventWaitExternal)
        return cudaErrorStreamCaptureIsolation;
    submit(stream, [event](cudaStream_t running) {
        append(running, [event, record = alive(event)->recorded.load()] {
            while (event->completed < record)
                doze();
        });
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
