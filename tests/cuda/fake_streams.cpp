// A test double of CUDA's streams, events and graphs. Each stream is a thread, which is now and
// then late. The rules of capture are those that cuda_runtime_api.h gives for each function.
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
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

struct Process {
    std::mutex mutex;
    std::map<int, cudaStream_t> default_streams;
    std::mutex streams_mutex;
    std::set<std::shared_ptr<CUstream_st>> streams;
    std::recursive_mutex capture_mutex; // for all captures
    std::set<cudaGraph_t> open_captures;
    std::map<cudaEvent_t, Capture> captured_events;
    uint64_t graphs = 0;
} &process = *new Process;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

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

cudaStream_t resolve(cudaStream_t stream)
{
    std::lock_guard lock(process.mutex);
    cudaStream_t &standard = process.default_streams[current_gpu()];
    return stream ? stream : standard ? standard : standard = start_stream();
}

cudaEvent_t alive(cudaEvent_t event)
{
    require(!event->destroyed, "an event is used after its owner has destroyed it");
    return event;
}

} // namespace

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

void await_gpu()
{
    std::unique_lock lock(process.streams_mutex);
    auto streams = process.streams;
    lock.unlock();
    for (const auto &stream : streams)
        if (stream->gpu == current_gpu())
            await(stream.get());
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

API(cudaThreadExchangeStreamCaptureMode, cudaStreamCaptureMode *mode)
{
    ENTER;
    std::swap(*mode, capture_mode);
    return cudaSuccess;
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
    *status = !graph           ? cudaStreamCaptureStatusNone
              : graph->invalid ? cudaStreamCaptureStatusInvalidated
                               : cudaStreamCaptureStatusActive;
    *id = graph ? graph->id : 0;
    return cudaSuccess;
}

API(cudaStreamEndCapture, cudaStream_t stream, cudaGraph_t *result)
{
    std::lock_guard lock(process.capture_mutex);
    cudaGraph_t graph = stream->capture.graph;
    bool is_invalid = graph->invalid,
         is_joined = stream->capture.follows.size() == graph->nodes.size();
    for (cudaStream_t member : graph->streams)
        member->capture = {};
    process.open_captures.erase(graph);
    for (auto &[event, capture] : process.captured_events)
        capture.graph = capture.graph == graph ? nullptr : capture.graph;
    if (is_invalid)
        delete std::exchange(graph, nullptr);
    *result = graph;
    return is_invalid  ? cudaErrorStreamCaptureInvalidated
           : is_joined ? cudaSuccess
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
