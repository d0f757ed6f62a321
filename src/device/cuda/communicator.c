#include "device/cuda/communicator.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/collectives.h"
#include "device/cuda/kernels.h"

enum { BUFFER_BYTES = 16 << 20, MESSAGE_BUFFER_BYTES = 4 << 20, SLOT_GRAIN = 256 };
enum { MOST_UNTRACKED = 256, BLOCKS_PER_PROCESSOR = 8 };
/* CUDA cuts smaller allocations from one block, and would share all of that between processes. */
enum { SCRATCH_GRAIN = 2 << 20 };

const char *host_all_gather(struct communicator *comm, const void *info, void *infos, size_t bytes)
{
    char *copies = malloc((size_t)comm->config.size * bytes);
    if (!copies)
        return "out of memory";
    for (int rank = 0; rank < comm->config.size; rank++)
        memcpy(copies + (size_t)rank * bytes, info, bytes);
    const char *why = comm->config.all_to_all(comm->config.context, copies, infos, bytes, false);
    free(copies);
    return why;
}

const char *host_all_true(struct communicator *comm, bool *all)
{
    bool answers[AM__MOST_DEVICE_RANKS];
    TRY(host_all_gather(comm, all, answers, sizeof *all));
    for (int rank = 0; rank < comm->config.size; rank++)
        *all &= answers[rank];
    return NULL;
}

const char *back_off(struct communicator *comm, unsigned tries)
{
    if (tries < 1000)
        sched_yield();
    else
        usleep(200);
    return comm->config.check_abort(comm->config.context);
}

static const char *try_transport(struct communicator *comm, const struct transport *transport,
                                 const char **refusal)
{
    *refusal = NULL;
    if (!(comm->state = calloc(1, transport->state_bytes)))
        return "out of memory";
    comm->transport = transport;
    TRY(transport->open(comm, refusal));
    if (*refusal) {
        free(comm->state);
        comm->state = NULL;
        comm->transport = NULL;
    }
    return NULL;
}

static const char *create_resources(struct communicator *comm)
{
    int least, greatest;
    TRY(CUDA(cudaSetDevice, comm->config.index));
    /* Else this thread's polling would spoil any graph that another thread captures. */
    enum cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
    TRY(CUDA(cudaThreadExchangeStreamCaptureMode, &relaxed));
    TRY(CUDA(cudaDeviceGetAttribute, &comm->blocks, cudaDevAttrMultiProcessorCount,
             comm->config.index));
    comm->blocks *= BLOCKS_PER_PROCESSOR;
    /* Peers wait for it, so it goes before the program's own work. */
    TRY(CUDA(cudaDeviceGetStreamPriorityRange, &least, &greatest));
    TRY(CUDA(cudaStreamCreateWithPriority, &comm->stream, cudaStreamNonBlocking, greatest));
    TRY(CUDA(cudaEventCreateWithFlags, &comm->progress_event, cudaEventDisableTiming));
    TRY(cuda_error("loading the kernels", load_kernels()));
    size_t ranks = (size_t)comm->config.size;
    comm->slot = am__min((comm->config.for_messages ? MESSAGE_BUFFER_BYTES : BUFFER_BYTES) / ranks,
                         comm->config.chunk ? comm->config.chunk : SIZE_MAX);
    comm->slot -= comm->slot % (comm->slot < SLOT_GRAIN ? 16 : SLOT_GRAIN);
    size_t grains = (3 * ranks * comm->slot + SCRATCH_GRAIN - 1) / SCRATCH_GRAIN;
    return CUDA(cudaMalloc, (void **)&comm->scratch, grains * SCRATCH_GRAIN);
}

const char *open_comm(const struct am__device_config *config, void **result, const char **transport)
{
    struct communicator *comm = *result = calloc(1, sizeof *comm);
    if (!comm)
        return "out of memory";
    comm->config = *config;
    TRY(create_resources(comm));
    const char *refusal = NULL;
    if (config->mode & AM__MAY_USE_NCCL)
        TRY(try_transport(comm, &nccl_transport, &refusal));
    if (config->mode & AM__MAY_USE_PEER && !comm->transport)
        TRY(try_transport(comm, &peer_transport, &refusal));
    *transport = comm->transport ? comm->transport->name : NULL;
    return config->mode & AM__MUST_NOT_STAGE ? refusal : NULL;
}

/* One event at a time tells that the device moves on. */
static const char *track_progress(struct communicator *comm)
{
    if (comm->event_pending) {
        cudaError_t state = cudaEventQuery(comm->progress_event);
        if (state == cudaErrorNotReady)
            return comm->transport->check ? comm->transport->check(comm) : NULL;
        TRY(cuda_error("cudaEventQuery", state));
        comm->moved = true;
    }
    comm->event_pending = comm->untracked;
    comm->untracked = 0;
    return comm->event_pending ? CUDA(cudaEventRecord, comm->progress_event, comm->stream) : NULL;
}

const char *throttle(struct communicator *comm, size_t launches)
{
    for (unsigned tries = 0; comm->untracked >= MOST_UNTRACKED; tries++) {
        TRY(track_progress(comm));
        TRY(back_off(comm, tries));
    }
    comm->untracked += launches;
    return NULL;
}

static const char *put_on_stream(struct communicator *comm, struct am__op_desc *desc)
{
    TRY(throttle(comm, 1));
    TRY(CUDA(cudaStreamWaitEvent, comm->stream, ((struct op_events *)desc->events)->ready, 0));
    bool done = false;
    if (desc->op && comm->config.mode & AM__INEXACT && comm->transport->reduce_inexactly)
        TRY(comm->transport->reduce_inexactly(comm, desc, &done));
    return done ? NULL : enqueue_collective(comm, desc);
}

const char *enqueue_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    comm->desc = desc;
    const char *why = put_on_stream(comm, desc);
    comm->untracked++; /* the progress event may have been recorded since its last step */
    /* After a failure too: what is on the stream must end before the buffers are used again. */
    keep_error(&why, CUDA(cudaEventRecord, ((struct op_events *)desc->events)->done, comm->stream));
    return why;
}

const char *query_comm(void *subject, bool *moved, bool *idle)
{
    struct communicator *comm = subject;
    TRY(track_progress(comm));
    *moved = comm->moved;
    *idle = !comm->event_pending;
    comm->moved = false;
    return NULL;
}

void abort_ops(void *subject)
{
    struct communicator *comm = subject;
    if (comm->transport && comm->transport->abort)
        comm->transport->abort(comm); /* a failure has been reported already */
}

const char *close_comm(void *subject)
{
    struct communicator *comm = subject;
    /* Freeing waits for the device, which may be waiting for a dead rank's event. */
    bool is_busy = comm->stream && cudaStreamQuery(comm->stream) != cudaSuccess;
    const char *why = comm->transport && !is_busy ? comm->transport->close(comm) : NULL;
    keep_error(&why, comm->scratch && !is_busy ? CUDA(cudaFree, comm->scratch) : NULL);
    keep_error(&why, comm->progress_event ? CUDA(cudaEventDestroy, comm->progress_event) : NULL);
    keep_error(&why, comm->stream ? CUDA(cudaStreamDestroy, comm->stream) : NULL);
    free(comm->state);
    free(comm);
    return why;
}
