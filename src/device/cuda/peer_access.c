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

/* A rank's shared memory and events. The last rank in its process to release it frees it. */
struct window {
    _Atomic int references;
    bool leaked;
    char *memory;
    cudaEvent_t events[SHARED_EVENTS];
};

struct rank_info {
    uint64_t process[2]; /* a pid alone may recur on another host, and a nonce in a fork */
    int index;
    bool exported;
    struct window *window;
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t events[SHARED_EVENTS];
};

struct transport_state {
    unsigned barriers;
    bool spans_processes;
    struct mapping {
        struct window *held; /* NULL in another process */
        char *memory;
        cudaEvent_t events[SHARED_EVENTS];
    } ranks[AM__MOST_DEVICE_RANKS];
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

static const char *open_window(struct communicator *comm, struct transport_state *state,
                               struct rank_info *info)
{
    struct window *window = state->ranks[comm->config.rank].held = calloc(1, sizeof *window);
    if (!window)
        return "out of memory";
    window->references = 1;
    window->memory = comm->scratch;
    *info = (struct rank_info){{nonce, (uint64_t)getpid()}, .index = comm->config.index};
    TRY(CUDA(cudaMemcpyAsync, comm->scratch, info->process, sizeof info->process,
             cudaMemcpyHostToDevice, comm->stream));
    TRY(CUDA(cudaStreamSynchronize, comm->stream));
    TRY(host_all_gather(comm, info, state->infos, sizeof *info));
    int neighbours = 0;
    for (int rank = 0; rank < comm->config.size; rank++)
        neighbours += in_one_process(&state->infos[rank], info);
    state->spans_processes = neighbours < comm->config.size;
    /* Counted before they learn of it, as this rank may fail and release it at any time. */
    window->references = neighbours;
    info->window = window;

    unsigned flags = cudaEventDisableTiming | (state->spans_processes ? cudaEventInterprocess : 0);
    info->exported =
        !state->spans_processes || !CUDA(cudaIpcGetMemHandle, &info->memory, window->memory);
    for (int i = 0; i < SHARED_EVENTS && info->exported; i++)
        info->exported = !CUDA(cudaEventCreateWithFlags, &window->events[i], flags) &&
                         !(state->spans_processes &&
                           CUDA(cudaIpcGetEventHandle, &info->events[i], window->events[i]));
    return host_all_gather(comm, info, state->infos, sizeof *info);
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
    const char *why = cuda_error("cudaDeviceEnablePeerAccess", error);
    return error == cudaErrorPeerAccessAlreadyEnabled ? NULL : why;
}

static const char *map_window(struct communicator *comm, int rank)
{
    struct transport_state *state = comm->state;
    const struct rank_info *info = &state->infos[rank], *own = &state->infos[comm->config.rank];
    struct mapping *mapping = &state->ranks[rank];
    mapping->held = in_one_process(info, own) ? info->window : NULL;
    if (!info->exported)
        return "a rank cannot share its GPU's memory and events";
    if (mapping->held) {
        mapping->memory = info->window->memory;
        memcpy(mapping->events, info->window->events, sizeof mapping->events);
        return enable_access(own->index, info->index);
    }
    TRY(CUDA(cudaIpcOpenMemHandle, (void **)&mapping->memory, info->memory,
             cudaIpcMemLazyEnablePeerAccess));
    for (int i = 0; i < SHARED_EVENTS; i++)
        TRY(CUDA(cudaIpcOpenEventHandle, &mapping->events[i], info->events[i]));
    return NULL;
}

static const char *release_window(struct window *window)
{
    if (!window || --window->references)
        return NULL;
    const char *why = window->leaked ? NULL : CUDA(cudaFree, window->memory);
    for (int i = 0; i < SHARED_EVENTS && !window->leaked; i++)
        keep_error(&why, window->events[i] ? CUDA(cudaEventDestroy, window->events[i]) : NULL);
    free(window);
    return why;
}

static const char *release_windows(struct communicator *comm)
{
    struct transport_state *state = comm->state;
    const char *why = NULL;
    for (const struct mapping *mapping = state->ranks; mapping < state->ranks + comm->config.size;
         mapping++) {
        keep_error(&why, !mapping->held && mapping->memory
                             ? CUDA(cudaIpcCloseMemHandle, mapping->memory)
                             : NULL);
        for (int i = 0; i < SHARED_EVENTS && !mapping->held; i++)
            keep_error(&why,
                       mapping->events[i] ? CUDA(cudaEventDestroy, mapping->events[i]) : NULL);
    }
    struct window *own = state->ranks[comm->config.rank].held;
    comm->scratch = own ? NULL : comm->scratch;
    /* CUDA forbids freeing what another process has open. Unless that confirms, it all leaks. */
    char barrier[2][AM__MOST_DEVICE_RANKS] = {0};
    if (own && state->spans_processes &&
        comm->config.exchange(comm->config.context, -1, barrier[0], barrier[1], 1))
        own->leaked = true;
    for (int rank = 0; rank < comm->config.size; rank++)
        keep_error(&why, release_window(state->ranks[rank].held));
    return why;
}

static void close_peer(struct communicator *comm, bool is_busy)
{
    if (comm->state && !is_busy)
        release_windows(comm);
    free(comm->state);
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
        args.inputs[rank] = state->ranks[rank].memory;
        expected[0] += state->infos[rank].process[0];
        expected[1] += state->infos[rank].process[1];
    }
    TRY(cuda_error("launching a reduction", launch_reduction(&args, 1, comm->stream)));
    const char *why =
        CUDA(cudaMemcpyAsync, sum, args.out, sizeof sum, cudaMemcpyDeviceToHost, comm->stream);
    keep_error(&why, CUDA(cudaStreamSynchronize, comm->stream));
    TRY(why);
    return memcmp(sum, expected, sizeof sum) ? "reads of another GPU's memory give wrong data"
                                             : NULL;
}

static const char *open_peer(struct communicator *comm, const char **refusal)
{
    struct rank_info info;
    if (comm->config.spans_hosts) {
        *refusal = "peer access needs all ranks on one host";
        return NULL;
    }
    struct transport_state *state = comm->state = calloc(1, sizeof *state);
    if (!state)
        return "out of memory";
    TRY(open_window(comm, state, &info));
    bool on_one_gpu = !state->spans_processes;
    for (int rank = 0; rank < comm->config.size; rank++) {
        keep_error(refusal, map_window(comm, rank));
        on_one_gpu &= state->infos[rank].index == info.index;
    }
    /* Peer access does not reach memory from pools, so buffers are read on their own GPU only. */
    comm->sends_in_place = comm->shares_memory = on_one_gpu;
    if (!*refusal && comm->config.size > 1)
        *refusal = check_traffic(comm);
    return share_refusal(comm, refusal, "another rank cannot reach all GPUs");
}

struct location {
    const char *address; /* if ranks share memory, */
    uint64_t offset;     /* and else the place in the window */
    uint64_t more;
};

static const char *synchronize(struct communicator *comm, const struct location *sent,
                               struct location *received)
{
    struct transport_state *state = comm->state;
    int peer = comm->desc->peer;
    unsigned turn = peer < 0 ? state->barriers++ % 2 : MESSAGE_EVENT;
    TRY(CUDA(cudaEventRecord, state->ranks[comm->config.rank].events[turn], comm->stream));
    TRY(comm->config.exchange(comm->config.context, peer, sent, received, sizeof *sent));
    for (int rank = 0; rank < comm->config.size; rank++)
        if (peer < 0 ? rank != comm->config.rank : rank == peer)
            TRY(CUDA(cudaStreamWaitEvent, comm->stream, state->ranks[rank].events[turn], 0));
    return peer < 0
               ? NULL
               : comm->config.exchange(comm->config.context, peer, sent, received, sizeof *sent);
}

static const char *exchange_peer(struct communicator *comm, bool same_for_all, bool *more)
{
    (void)same_for_all;
    const struct transport_state *state = comm->state;
    struct location sent[AM__MOST_DEVICE_RANKS], received[AM__MOST_DEVICE_RANKS] = {0};
    for (int rank = 0; rank < comm->config.size; rank++) {
        const char *send_buffer = comm->io[rank].send_buffer;
        sent[rank] = (struct location){send_buffer,
                                       (uintptr_t)send_buffer - (uintptr_t)comm->scratch, *more};
    }
    TRY(synchronize(comm, sent, received));
    for (int rank = 0; rank < comm->config.size; rank++) {
        struct peer_io *io = &comm->io[rank];
        if (rank != comm->config.rank && io->receive_bytes)
            io->received = comm->shares_memory ? received[rank].address
                                               : state->ranks[rank].memory + received[rank].offset;
        *more |= received[rank].more;
    }
    return NULL;
}

static const char *release_peer(struct communicator *comm)
{
    static const struct location none[AM__MOST_DEVICE_RANKS];
    struct location received[AM__MOST_DEVICE_RANKS];
    return synchronize(comm, none, received);
}

const struct transport peer_transport = {"peer", open_peer, exchange_peer, release_peer,
                                         .close = close_peer};
