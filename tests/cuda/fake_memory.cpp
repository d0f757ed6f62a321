// A test double of CUDA's memory, which faults when the host touches it. With FAKE_NO_PEER_ACCESS
// GPUs cannot read each other. With FAKE_PEER_TRAFFIC_IS_LOST they claim to, and read all ones.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "fake.hpp"

namespace
{

constexpr size_t page = 4096;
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
    std::mutex mutex;
    std::map<uintptr_t, Allocation> allocations;
    std::set<std::pair<int, int>> access;
} &process = *new Process;

char *either(const void *address, size_t bytes, int gpu)
{
    return uintptr_t(address) & hidden ? reach(address, bytes, gpu) : (char *)address;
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
    if (allocation.home != gpu && getenv("FAKE_PEER_TRAFFIC_IS_LOST"))
        return static_cast<char *>(memset(shared_memory(bytes), 0xFF, bytes));
    return reinterpret_cast<char *>(uintptr_t(address) ^ hidden);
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
