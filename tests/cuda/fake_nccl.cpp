// A test double of NCCL. As in NCCL, a group's operations advance together and hold their stream
// until all have ended, and unmatched ones hang until an abort. It reduces only f32 sums, in
// another order than the fixed tree. Paths in comments are those of NCCL's repository, at 2.28.
//
// With FAKE_NCCL_REFUSES it never starts, and with FAKE_NCCL_HANGS it never connects.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "fake.hpp"

namespace
{

constexpr int most_ranks = 16;

struct Clique {
    std::atomic<int> joined, leaving;
    struct Box {
        std::atomic<const char *> data;
        std::atomic<size_t> bytes;
    } boxes[most_ranks][most_ranks];
};

struct Transfer {
    bool sends;
    int peer;
    char *data;
    size_t bytes;
    bool posted = false;
};

struct Group {
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    std::vector<Transfer> transfers;
    std::function<void()> afterwards;
};

thread_local Group *open_group;

// docs/userguide/source/usage/threadsafety.rst: one thread at a time for all communicators of a
// GPU. communicators.rst: their kernels need one order on all GPUs, so here they never overlap.
struct Gpu {
    std::atomic<int> callers;
    std::atomic<uint64_t> launched, ended;
} gpus[most_ranks];

// Kernels and graphs that use a communicator hold this.
struct Shared {
    std::atomic<bool> aborted;
    std::atomic<int> users;
};

} // namespace

struct ncclComm {
    Clique *clique;
    int size, rank;
    bool blocks;
    Shared *shared = make_shared_state<Shared>();
};

static bool advance(Clique *clique, int rank, Transfer &transfer)
{
    Clique::Box &box =
        transfer.sends ? clique->boxes[rank][transfer.peer] : clique->boxes[transfer.peer][rank];
    if (transfer.sends && !transfer.posted) {
        box.bytes = transfer.bytes;
        box.data = transfer.data;
        transfer.posted = true;
    }
    if (transfer.sends || !box.data)
        return transfer.sends && !box.data;
    // docs/userguide/source/usage/collectives.rst
    require(box.bytes == transfer.bytes, "ranks pass NCCL different counts, which is undefined");
    memcpy(transfer.data, box.data, transfer.bytes);
    box.data = nullptr;
    return true;
}

static void run(Group group, const ncclComm &comm)
{
    while (!group.transfers.empty() && !comm.shared->aborted) {
        std::set<std::pair<bool, int>> waiting;
        std::erase_if(group.transfers, [&](Transfer &it) {
            return !waiting.count({it.sends, it.peer}) &&
                   (advance(comm.clique, comm.rank, it) ||
                    !waiting.insert({it.sends, it.peer}).second);
        });
        if (!waiting.empty())
            doze();
    }
    if (group.afterwards && !comm.shared->aborted)
        group.afterwards();
}

static void launch(const Group &group, Gpu *gpu)
{
    group.comm->shared->users++;
    std::shared_ptr<Shared> use(group.comm->shared, [](Shared *shared) { shared->users--; });
    count("launches");
    submit(group.stream, [group, gpu, use, comm = *group.comm](cudaStream_t stream) {
        append(stream, [=, kept = use, turn = gpu->launched++] {
            while (gpu->ended < turn && !comm.shared->aborted)
                doze();
            run(group, comm);
            gpu->ended++;
        });
    });
}

static ncclResult_t add(ncclComm_t comm, cudaStream_t stream, bool sends, int peer,
                        const void *data, size_t bytes)
{
    require(open_group && peer != comm->rank, "NCCL's double takes only groups, and other ranks");
    open_group->comm = comm;
    open_group->stream = stream;
    open_group->transfers.push_back({sends, peer, (char *)data, bytes});
    return ncclSuccess;
}

#define ENTER_NCCL   \
    count(__func__); \
    MAY_FAIL(ncclSystemError)

const char *ncclGetErrorString(ncclResult_t)
{
    return "a made-up failure";
}
ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

// src/bootstrap.cc: an id starts bootstrapRoot, which listens until all ranks have connected.
ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    ENTER_NCCL;
    count("listeners");
    Clique *clique = make_shared_state<Clique>();
    memcpy(id, &clique, sizeof clique);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    if (size > most_ranks || getenv("FAKE_NCCL_REFUSES"))
        return ncclInvalidUsage;
    Clique *clique;
    memcpy(&clique, &id, sizeof(Clique *));
    for (clique->joined++; clique->joined < size;)
        usleep(1000);
    count("listeners", -(rank == 0));
    ENTER_NCCL;
    const char *blocking = getenv("NCCL_COMM_BLOCKING");
    *comm = new ncclComm{clique, size, rank, !blocking || *blocking != '0'};
    return (*comm)->blocks ? ncclSuccess : ncclInProgress;
}

// src/init.cc, commDestroySync: both ways of ending wait for the communicator's kernels, and so for
// their streams, and until its graphs are destroyed. nccl.h: finalizing waits for all ranks too.
ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    comm->clique->leaving++;
    while (comm->shared->users || (!comm->shared->aborted && comm->clique->leaving < comm->size))
        usleep(1000);
    delete comm;
    return ncclSuccess;
}
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    comm->shared->aborted = true;
    return ncclCommDestroy(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *state)
{
    *state = fails() ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart()
{
    ENTER_NCCL;
    open_group = new Group;
    return ncclSuccess;
}

// src/group.cc: a group of a communicator that does not block is launched by a new thread.
ncclResult_t ncclGroupEnd()
{
    std::unique_ptr<Group> group(std::exchange(open_group, nullptr));
    ENTER_NCCL;
    require(group->comm || !getenv("NCCL_COMM_BLOCKING"),
            "an empty group crashes NCCL 2.19 to 2.25");
    if (!group->comm)
        return ncclSuccess;
    if (getenv("FAKE_NCCL_HANGS")) { // kinder than NCCL, whose abort does not wait for the call
        Shared *shared = group->comm->shared;
        for (shared->users++; !shared->aborted;)
            usleep(1000);
        shared->users--;
        return ncclRemoteError;
    }
    Gpu *gpu = &gpus[gpu_of(group->stream)];
    require(!gpu->callers++, "two threads call NCCL on one GPU");
    launch(*group, gpu);
    gpu->callers--;
    count("threads", !group->comm->blocks);
    return group->comm->blocks ? ncclSuccess : ncclInProgress;
}

// The first of these with a peer connects all their channels: see issue 1685 of NVIDIA/nccl.
ncclResult_t ncclSend(const void *data, size_t bytes, ncclDataType_t, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    ENTER_NCCL;
    return add(comm, stream, true, peer, reach(data, bytes, gpu_of(stream)), bytes);
}

ncclResult_t ncclRecv(void *data, size_t bytes, ncclDataType_t, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    ENTER_NCCL;
    return add(comm, stream, false, peer, reach(data, bytes, gpu_of(stream)), bytes);
}

ncclResult_t ncclBroadcast(const void *in, void *out, size_t bytes, ncclDataType_t, int root,
                           ncclComm_t comm, cudaStream_t stream)
{
    ENTER_NCCL;
    for (int peer = 0; peer < comm->size; peer++)
        if (peer != comm->rank && (root == peer || root == comm->rank))
            add(comm, stream, root != peer, peer, reach(out, bytes, gpu_of(stream)), bytes);
    return in == out ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclAllGather(const void *in, void *out, size_t bytes, ncclDataType_t, ncclComm_t comm,
                           cudaStream_t stream)
{
    ENTER_NCCL;
    char *own = reach(in, bytes, gpu_of(stream)),
         *all = reach(out, comm->size * bytes, gpu_of(stream));
    for (int peer = 0; peer < comm->size; peer++) {
        if (peer != comm->rank) {
            add(comm, stream, true, peer, own, bytes);
            add(comm, stream, false, peer, all + peer * bytes, bytes);
        }
    }
    open_group->afterwards = [=, rank = comm->rank] { memmove(all + rank * bytes, own, bytes); };
    return ncclSuccess;
}

// To `root`, or with -1 to all. Each rank's input begins `stride` elements after the one before.
static ncclResult_t sum(const void *in, size_t stride, void *out, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    if (type != ncclFloat32 || op != ncclSum || (uintptr_t(in) | uintptr_t(out)) % sizeof(float))
        return ncclInvalidArgument;
    size_t bytes = count * sizeof(float);
    int size = comm->size, rank = comm->rank;
    auto parts = std::make_shared<std::vector<float>>(size * count);
    auto *own = reinterpret_cast<float *>(reach(in, stride ? size * bytes : bytes, gpu_of(stream)));
    for (int peer = 0; peer < size; peer++) {
        if (peer != rank && (root < 0 || root == peer))
            add(comm, stream, true, peer, own + peer * stride, bytes);
        if (peer != rank && (root < 0 || root == rank))
            add(comm, stream, false, peer, &(*parts)[peer * count], bytes);
    }
    if (root < 0 || root == rank)
        open_group->afterwards =
            [=, sums = reinterpret_cast<float *>(reach(out, bytes, gpu_of(stream)))] {
                std::copy_n(own + rank * stride, count, &(*parts)[rank * count]);
                std::fill_n(sums, count, 0);
                for (size_t i = 0; i < size * count; i++)
                    sums[i % count] += (*parts)[i];
            };
    return ncclSuccess;
}

ncclResult_t ncclReduce(const void *in, void *out, size_t length, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    ENTER_NCCL;
    return sum(in, 0, out, length, type, op, root, comm, stream);
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t length, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    ENTER_NCCL;
    return sum(in, 0, out, length, type, op, -1, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *in, void *out, size_t length, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    ENTER_NCCL;
    return sum(in, length, out, length, type, op, -1, comm, stream);
}
