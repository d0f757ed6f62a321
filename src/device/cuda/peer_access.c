/* The transport without NCCL: ranks read each other's GPU memory, by peer access within a
 * process and CUDA IPC between processes, and events order their streams.
 *
 * A stream waits for the record that an event holds when the wait is enqueued, so ranks
 * synchronise on the host in between. That waits for no GPU, and no kernel ever waits for
 * another. */
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/communicator.h"
#include "device/cuda/kernels.h"

/* A wait for an event must be enqueued before it is recorded again. So collectives take two in
 * turn, and a message's ranks meet once more after they have used theirs. */
enum { MESSAGE_EVENT = 2, SHARED_EVENTS };

/* A rank's shared memory and events. The last rank in this process to release it frees it. */
struct window {
    _Atomic int references;
    bool imported, leaked;
    char *memory;
    cudaEvent_t events[SHARED_EVENTS];
};

struct rank_info {
    uint64_t process[2]; /* a pid alone may recur in another namespace, and a nonce in a fork */
    int index;
    struct window *window;
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t events[SHARED_EVENTS];
};

struct transport_state {
    unsigned barriers;
    bool spans_processes;
    struct window *windows[AM__MOST_DEVICE_RANKS];
    struct rank_info infos[AM__MOST_DEVICE_RANKS];
};

static uint64_t nonce;

__attribute__((constructor)) static void draw_nonce(void)
{
    if (getentropy(&nonce, sizeof nonce) != 0)
        nonce = (uintptr_t)&nonce;
}

static bool in_one_process(const struct rank_info *one, const struct rank_info *other)
{
    return memcmp(one->process, other->process, sizeof one->process) == 0;
}

static const char *open_window(struct communicator *comm, struct rank_info *info)
{
    struct transport_state *state = comm->state;
    struct window *window = state->windows[comm->config.rank] = calloc(1, sizeof *window);
    if (!window)
        return "out of memory";
    *window = (struct window){1, .memory = comm->scratch};
    info->window = window;
    TRY(CUDA(cudaMemcpyAsync, comm->scratch, info->process, sizeof info->process,
             cudaMemcpyHostToDevice, comm->stream));
    TRY(CUDA(cudaStreamSynchronize, comm->stream));
    unsigned flags = cudaEventDisableTiming | (state->spans_processes ? cudaEventInterprocess : 0);
    for (int i = 0; i < SHARED_EVENTS; i++) {
        TRY(CUDA(cudaEventCreateWithFlags, &window->events[i], flags));
        if (state->spans_processes)
            TRY(CUDA(cudaIpcGetEventHandle, &info->events[i], window->events[i]));
    }
    return state->spans_processes ? CUDA(cudaIpcGetMemHandle, &info->memory, window->memory) : NULL;
}

static const char *enable_access(int index, int other)
{
    int possible;
    if (index == other)
        return NULL;
    TRY(CUDA(cudaDeviceCanAccessPeer, &possible, index, other));
    if (!possible)
        return format_error("GPU %d cannot access GPU %d", index, other);
    cudaError_t error = cudaDeviceEnablePeerAccess(other, 0);
    return error == cudaErrorPeerAccessAlreadyEnabled ? NULL : cuda_error("enabling access", error);
}

static const char *import_window(struct window **result, const struct rank_info *info)
{
    struct window *window = *result = calloc(1, sizeof *window);
    if (!window)
        return "out of memory";
    *window = (struct window){1, .imported = true};
    for (int i = 0; i < SHARED_EVENTS; i++)
        TRY(CUDA(cudaIpcOpenEventHandle, &window->events[i], info->events[i]));
    return CUDA(cudaIpcOpenMemHandle, (void **)&window->memory, info->memory,
                cudaIpcMemLazyEnablePeerAccess);
}

static void release_window(struct window *window)
{
    if (!window || --window->references)
        return;
    if (window->memory && !window->leaked)
        (window->imported ? cudaIpcCloseMemHandle : cudaFree)(window->memory);
    for (int i = 0; i < SHARED_EVENTS && window->events[i] && !window->leaked; i++)
        cudaEventDestroy(window->events[i]);
    free(window);
}

static void close_peer(struct communicator *comm, bool is_busy)
{
    struct transport_state *state = comm->state;
    struct window *own = state->windows[comm->config.rank];
    comm->scratch = own ? NULL : comm->scratch;
    for (int rank = 0; rank < comm->config.size && !is_busy; rank++)
        if (rank != comm->config.rank)
            release_window(state->windows[rank]);
    /* CUDA forbids freeing what another process has open. Unless that confirms, it all leaks. */
    if (!is_busy && state->spans_processes && agree(comm, NULL) && own)
        own->leaked = true;
    release_window(is_busy ? NULL : own);
    free(state);
}

/* CUDA may allow peer access whose traffic PCIe's ACS or an IOMMU then drops. So a kernel sums what
 * each rank has written in its window. */
static const char *check_traffic(struct communicator *comm)
{
    const struct transport_state *state = comm->state;
    uint64_t sum[2], expected[2] = {0};
    struct reduction args = {
        .out = slot_of(comm, RECEIVE_BUFFER, 0), sizeof sum, AM_U64, AM_SUM, comm->config.size};
    for (int rank = 0; rank < args.parts; rank++) {
        args.inputs[rank] = state->windows[rank]->memory;
        expected[0] += state->infos[rank].process[0];
        expected[1] += state->infos[rank].process[1];
    }
    TRY(cuda_error("launching a reduction", launch_reduction(&args, 1, comm->stream)));
    const char *why =
        CUDA(cudaMemcpyAsync, sum, args.out, sizeof sum, cudaMemcpyDeviceToHost, comm->stream);
    TRY(CUDA(cudaStreamSynchronize, comm->stream));
    TRY(why);
    return memcmp(sum, expected, sizeof sum) ? "reads of another GPU's memory give wrong data"
                                             : NULL;
}

static const char *map_windows(struct communicator *comm)
{
    struct transport_state *state = comm->state;
    const struct rank_info *own = &state->infos[comm->config.rank], *info = state->infos;
    for (int rank = 0; rank < comm->config.size; rank++) /* first, as each must be released */
        state->windows[rank] = in_one_process(&info[rank], own) ? info[rank].window : NULL;
    for (int rank = 0; rank < comm->config.size; rank++)
        TRY(state->windows[rank] ? enable_access(own->index, info[rank].index)
                                 : import_window(&state->windows[rank], &info[rank]));
    return comm->config.size > 1 ? check_traffic(comm) : NULL;
}

static const char *open_peer(struct communicator *comm)
{
    if (comm->config.spans_hosts)
        return "peer access needs all ranks on one host";
    struct transport_state *state = comm->state = calloc(1, sizeof *state);
    if (!state)
        return agree(comm, "out of memory");
    TRY(agree(comm, NULL));
    struct rank_info info = {{nonce, (uint64_t)getpid()}, .index = comm->config.index};
    TRY(HOST_ALL_GATHER(comm, &info, state->infos));
    int neighbours = 0, on_own_gpu = 0;
    for (int rank = 0; rank < comm->config.size; rank++) {
        neighbours += in_one_process(&state->infos[rank], &info);
        on_own_gpu += state->infos[rank].index == info.index;
    }
    state->spans_processes = neighbours < comm->config.size;
    /* Peer access does not reach memory from pools, so buffers are read on their own GPU only. */
    comm->sends_in_place = comm->shares_memory =
        !state->spans_processes && on_own_gpu == neighbours;
    TRY(agree(comm, open_window(comm, &info)));
    /* Counted before they learn of it, as this rank may fail and release it at any time. */
    info.window->references = neighbours;
    TRY(HOST_ALL_GATHER(comm, &info, state->infos));
    return agree(comm, map_windows(comm));
}

struct location {
    ptrdiff_t offset; /* from the window's start; it lies outside only if ranks share memory */
    uint64_t more;
};

static const char *exchange_peer(struct communicator *comm, bool same_for_all)
{
    (void)same_for_all;
    struct transport_state *state = comm->state;
    const struct am__device_config *config = &comm->config;
    struct location sent[AM__MOST_DEVICE_RANKS], received[AM__MOST_DEVICE_RANKS];
    for (int rank = 0; rank < config->size; rank++)
        sent[rank] = (struct location){
            (intptr_t)comm->io[rank].send_buffer - (intptr_t)comm->scratch, comm->more};
    int peer = comm->desc->peer;
    unsigned turn = peer < 0 ? state->barriers++ % 2 : MESSAGE_EVENT;
    TRY(CUDA(cudaEventRecord, state->windows[config->rank]->events[turn], comm->stream));
    TRY(config->exchange(config->context, peer, sent, received, sizeof *sent));
    for (int rank = 0; rank < config->size; rank++) {
        if (peer < 0 ? rank == config->rank : rank != peer)
            continue;
        TRY(CUDA(cudaStreamWaitEvent, comm->stream, state->windows[rank]->events[turn], 0));
        if (comm->io[rank].receive_bytes)
            comm->io[rank].received = state->windows[rank]->memory + received[rank].offset;
        comm->more |= received[rank].more;
    }
    return peer < 0 ? NULL : config->exchange(config->context, peer, sent, received, sizeof *sent);
}

static const char *release_peer(struct communicator *comm)
{
    memset(comm->io, 0, (size_t)comm->config.size * sizeof *comm->io);
    return exchange_peer(comm, true);
}

const struct transport peer_transport = {"peer", open_peer, exchange_peer, release_peer,
                                         .close = close_peer};
