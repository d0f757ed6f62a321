#include "device/cuda/communicator.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/kernels.h"

enum { BUFFER_BYTES = 16 << 20, SLOT_GRAIN = 256 };
enum { BLOCKS_PER_PROCESSOR = 8, CLOSING_MILLISECONDS = 300 };
/* A waiting stream may hold up others in its hardware queue, so the watcher's seldom waits. */
enum { POLLS_PER_WAIT = 16 };
/* CUDA cuts smaller allocations from one block, and would share all of that between processes. */
enum { SCRATCH_GRAIN = 2 << 20 };

struct pooled_event {
    cudaEvent_t event;
    struct pooled_event *next, *next_spare;
};

const char *agree(struct communicator *comm, const char *why)
{
    char own[200] = "", all[AM__MOST_DEVICE_RANKS][sizeof own];
    snprintf(own, sizeof own, "%s", why ? why : "");
    TRY(HOST_ALL_GATHER(comm, own, all));
    for (int rank = 0; rank < comm->config.size && !why; rank++)
        if (*all[rank])
            why = format_error("as rank %d says, %.*s", rank, (int)sizeof own, all[rank]);
    return why;
}

static const char *create_resources(struct communicator *comm)
{
    int least, greatest;
    TRY(CUDA(cudaDeviceGetAttribute, &comm->blocks, cudaDevAttrMultiProcessorCount,
             comm->config.index));
    comm->blocks *= BLOCKS_PER_PROCESSOR;
    /* Peers wait for these, so they go before the program's own work. */
    TRY(CUDA(cudaDeviceGetStreamPriorityRange, &least, &greatest));
    for (int i = 0; i < STREAMS; i++)
        TRY(CUDA(cudaStreamCreateWithPriority, &comm->streams[i], cudaStreamNonBlocking, greatest));
    for (int i = 0; i < EVENTS; i++)
        TRY(CUDA(cudaEventCreateWithFlags, &comm->events[i], cudaEventDisableTiming));
    comm->stream = comm->streams[FORKED_STREAM];
    /* Before a graph waits for it. */
    TRY(CUDA(cudaEventRecord, comm->events[LAST_OP], comm->stream));
    size_t ranks = (size_t)comm->config.size;
    comm->slot = am__min(BUFFER_BYTES / ranks, comm->config.chunk ? comm->config.chunk : SIZE_MAX);
    comm->slot -= comm->slot % (comm->slot < SLOT_GRAIN ? 16 : SLOT_GRAIN);
    size_t grains = (3 * ranks * comm->slot + SCRATCH_GRAIN - 1) / SCRATCH_GRAIN;
    return CUDA(cudaMalloc, (void **)&comm->scratch, grains * SCRATCH_GRAIN);
}

static const char *try_transport(struct communicator *comm, const struct transport *transport)
{
    const char *refusal = transport->open(comm);
    if (refusal && comm->state)
        transport->close(comm, false);
    comm->transport = refusal ? NULL : transport;
    comm->state = refusal ? NULL : comm->state;
    return refusal;
}

const char *open_comm(const struct am__device_config *config, void **result, const char **transport)
{
    struct communicator *comm = *result = calloc(1, sizeof *comm);
    if (!comm)
        return "out of memory";
    comm->config = *config;
    ENTER_DEVICE(config->index);
    const char *refusal = agree(comm, cuda_error("loading the kernels", load_kernels()));
    if (!refusal) {
        TRY(create_resources(comm));
        if (config->mode & AM__MAY_USE_NCCL)
            refusal = try_transport(comm, &nccl_transport);
        if (config->mode & AM__MAY_USE_PEER && !comm->transport)
            refusal = try_transport(comm, &peer_transport);
    }
    *transport = comm->transport ? comm->transport->name : NULL;
    /* Ranks that have lost touch refuse everything, and must fail instead of staging. */
    return refusal && !(config->mode & AM__MUST_NOT_STAGE) ? agree(comm, NULL) : refusal;
}

/* A graph reaches an outside event only through a node of its own, as in NCCL's strongstream.cc. */
static const char *follow_last_op(struct communicator *comm, uint64_t capture)
{
    if (capture && capture == comm->capture)
        return CUDA(cudaStreamWaitEvent, comm->stream, comm->events[LAST_CAPTURED_OP], 0);
    return CUDA(cudaStreamWaitEvent, comm->stream, comm->events[LAST_OP],
                capture ? cudaEventWaitExternal : 0);
}

static const char *mark_last_op(struct communicator *comm, uint64_t capture)
{
    if (!capture)
        return CUDA(cudaEventRecord, comm->events[LAST_OP], comm->stream);
    comm->capture = capture;
    TRY(CUDA(cudaEventRecordWithFlags, comm->events[LAST_OP], comm->stream,
             cudaEventRecordExternal));
    return CUDA(cudaEventRecord, comm->events[LAST_CAPTURED_OP], comm->stream);
}

const char *enqueue_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    const struct pooled_event *fork = desc->event;
    ENTER_DEVICE(comm->config.index);
    comm->desc = desc;
    comm->stream = fork ? comm->streams[FORKED_STREAM] : desc->stream;
    if (fork)
        TRY(CUDA(cudaStreamWaitEvent, comm->stream, fork->event, 0));
    TRY(follow_last_op(comm, desc->capture));
    const char *why = enqueue_collective(comm);
    /* After a failure too: what is on the stream must end before the buffers are used again. */
    TRY(mark_last_op(comm, desc->capture));
    TRY(fork ? CUDA(cudaEventRecord, fork->event, comm->stream) : NULL);
    return why;
}

const char *fork_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    ENTER_DEVICE(comm->config.index);
    struct pooled_event *pooled = comm->spare_events;
    if (pooled) {
        comm->spare_events = pooled->next_spare;
    } else {
        if (!(pooled = calloc(1, sizeof *pooled)))
            return "out of memory";
        pooled->next = comm->pool;
        comm->pool = pooled;
        TRY(CUDA(cudaEventCreateWithFlags, &pooled->event, cudaEventDisableTiming));
    }
    desc->event = pooled;
    return CUDA(cudaEventRecord, pooled->event, desc->stream);
}

const char *join_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    struct pooled_event *pooled = desc->event;
    pooled->next_spare = comm->spare_events;
    comm->spare_events = pooled;
    ENTER_DEVICE(comm->config.index);
    return CUDA(cudaStreamWaitEvent, desc->stream, pooled->event, 0);
}

static const char *has_passed(const struct communicator *comm, int event, bool *passed)
{
    cudaError_t state = cudaEventQuery(comm->events[event]);
    *passed = state == cudaSuccess;
    return cuda_error("cudaEventQuery", state == cudaErrorNotReady ? cudaSuccess : state);
}

const char *poll_comm(void *subject, bool *moved, bool *idle)
{
    struct communicator *comm = subject;
    cudaStream_t stream = comm->streams[WATCHING_STREAM];
    ENTER_DEVICE(comm->config.index);
    TRY(has_passed(comm, WATCHED, moved));
    TRY(has_passed(comm, LAST_OP, idle));
    if (*moved && !*idle && ++comm->busy_polls % POLLS_PER_WAIT == 0) {
        TRY(CUDA(cudaStreamWaitEvent, stream, comm->events[LAST_OP], 0));
        TRY(CUDA(cudaEventRecord, comm->events[WATCHED], stream));
    }
    *moved &= !*idle;
    return comm->transport->check ? comm->transport->check(comm) : NULL;
}

void abort_ops(void *subject)
{
    struct communicator *comm = subject;
    if (comm->transport->abort)
        comm->transport->abort(comm);
}

/* Freeing waits for the device, which after an abort may need a moment, or never go on. */
const char *close_comm(void *subject)
{
    struct communicator *comm = subject;
    ENTER_DEVICE(comm->config.index);
    bool idle = !comm->events[LAST_OP];
    for (int i = 0; !idle && i < CLOSING_MILLISECONDS && !has_passed(comm, LAST_OP, &idle); i++)
        usleep(idle ? 0 : 1000);
    if (comm->transport)
        comm->transport->close(comm, !idle);
    if (comm->scratch && idle)
        cudaFree(comm->scratch);
    for (struct pooled_event *pooled = comm->pool, *next; pooled; pooled = next) {
        next = pooled->next;
        if (pooled->event)
            cudaEventDestroy(pooled->event);
        free(pooled);
    }
    for (int i = 0; i < EVENTS && comm->events[i]; i++)
        cudaEventDestroy(comm->events[i]);
    for (int i = 0; i < STREAMS && comm->streams[i]; i++)
        cudaStreamDestroy(comm->streams[i]);
    free(comm);
    return NULL;
}
