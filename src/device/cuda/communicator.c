#include "device/cuda/communicator.h"

#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/collectives.h"
#include "device/cuda/kernels.h"

enum { BUFFER_BYTES = 16 << 20, SLOT_GRAIN = 256 };
enum { BLOCKS_PER_PROCESSOR = 8, CLOSING_MILLISECONDS = 300 };
/* A stream that waits may hold up others in the same hardware queue, so the watcher's seldom does.
 */
enum { POLLS_PER_WAIT = 16 };
/* CUDA cuts smaller allocations from one block, and would share all of that between processes. */
enum { SCRATCH_GRAIN = 2 << 20 };

struct pooled_event {
    cudaEvent_t event;
    struct pooled_event *next, *next_spare;
};

const char *host_all_gather(struct communicator *comm, const void *info, void *infos, size_t bytes)
{
    char *copies = malloc((size_t)comm->config.size * bytes);
    if (!copies)
        return "out of memory";
    for (int rank = 0; rank < comm->config.size; rank++)
        memcpy(copies + (size_t)rank * bytes, info, bytes);
    const char *why = comm->config.exchange(comm->config.context, -1, copies, infos, bytes);
    free(copies);
    return why;
}

const char *share_refusal(struct communicator *comm, const char **refusal, const char *others)
{
    bool refusals[AM__MOST_DEVICE_RANKS];
    TRY(host_all_gather(comm, &(bool){*refusal}, refusals, sizeof(bool)));
    for (int rank = 0; rank < comm->config.size && !*refusal; rank++)
        *refusal = refusals[rank] ? others : NULL;
    return NULL;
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
    TRY(CUDA(cudaEventRecord, comm->events[LAST_OP],
             comm->stream)); /* before a graph waits for it */
    size_t ranks = (size_t)comm->config.size;
    comm->slot = am__min(BUFFER_BYTES / ranks, comm->config.chunk ? comm->config.chunk : SIZE_MAX);
    comm->slot -= comm->slot % (comm->slot < SLOT_GRAIN ? 16 : SLOT_GRAIN);
    size_t grains = (3 * ranks * comm->slot + SCRATCH_GRAIN - 1) / SCRATCH_GRAIN;
    return CUDA(cudaMalloc, (void **)&comm->scratch, grains * SCRATCH_GRAIN);
}

static const char *try_transport(struct communicator *comm, const struct transport *transport,
                                 const char **refusal)
{
    *refusal = NULL;
    comm->transport = transport;
    TRY(transport->open(comm, refusal));
    if (*refusal) {
        transport->close(comm, false);
        comm->transport = NULL;
        comm->state = NULL;
    }
    return NULL;
}

static const char *choose_transport(struct communicator *comm)
{
    unsigned mode = comm->config.mode;
    const char *refusal = cuda_error("loading the kernels", load_kernels());
    TRY(share_refusal(comm, &refusal, "another rank's GPU cannot run the kernels"));
    bool has_kernels = !refusal;
    if (has_kernels)
        TRY(create_resources(comm));
    if (has_kernels && mode & AM__MAY_USE_NCCL)
        TRY(try_transport(comm, &nccl_transport, &refusal));
    if (has_kernels && mode & AM__MAY_USE_PEER && !comm->transport)
        TRY(try_transport(comm, &peer_transport, &refusal));
    return mode & AM__MUST_NOT_STAGE ? refusal : NULL;
}

const char *open_comm(const struct am__device_config *config, void **result, const char **transport)
{
    struct communicator *comm = *result = calloc(1, sizeof *comm);
    if (!comm)
        return "out of memory";
    comm->config = *config;
    pthread_mutex_init(&comm->pool_lock, NULL);
    TRY(ON_DEVICE(config->index, choose_transport(comm)));
    *transport = comm->transport ? comm->transport->name : NULL;
    return NULL;
}

/* A graph reaches events outside it only through nodes of their own, as in NCCL's strongstream.cc.
 */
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

static const char *put_on_stream(struct communicator *comm, struct am__op_desc *desc)
{
    const struct pooled_event *fork = desc->event;
    comm->desc = desc;
    comm->stream = fork ? comm->streams[FORKED_STREAM] : desc->stream;
    if (fork)
        TRY(CUDA(cudaStreamWaitEvent, comm->stream, fork->event, 0));
    TRY(follow_last_op(comm, desc->capture));
    const char *why = enqueue_collective(comm);
    /* After a failure too: what is on the stream must end before the buffers are used again. */
    keep_error(&why, mark_last_op(comm, desc->capture));
    keep_error(&why, fork ? CUDA(cudaEventRecord, fork->event, comm->stream) : NULL);
    return why;
}

const char *enqueue_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    return ON_DEVICE(comm->config.index, put_on_stream(comm, desc));
}

static const char *record_pooled(struct pooled_event *pooled, cudaStream_t stream)
{
    if (!pooled->event)
        TRY(CUDA(cudaEventCreateWithFlags, &pooled->event, cudaEventDisableTiming));
    return CUDA(cudaEventRecord, pooled->event, stream);
}

const char *fork_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    pthread_mutex_lock(&comm->pool_lock);
    struct pooled_event *pooled = comm->spare_events;
    if (pooled) {
        comm->spare_events = pooled->next_spare;
    } else if ((pooled = calloc(1, sizeof *pooled))) {
        pooled->next = comm->pool;
        comm->pool = pooled;
    }
    pthread_mutex_unlock(&comm->pool_lock);
    desc->event = pooled;
    return pooled ? ON_DEVICE(comm->config.index, record_pooled(pooled, desc->stream))
                  : "out of memory";
}

const char *join_op(void *subject, struct am__op_desc *desc)
{
    struct communicator *comm = subject;
    struct pooled_event *pooled = desc->event;
    const char *why =
        ON_DEVICE(comm->config.index, CUDA(cudaStreamWaitEvent, desc->stream, pooled->event, 0));
    pthread_mutex_lock(&comm->pool_lock);
    pooled->next_spare = comm->spare_events;
    comm->spare_events = pooled;
    pthread_mutex_unlock(&comm->pool_lock);
    return why;
}

static const char *has_passed(const struct communicator *comm, int event, bool *passed)
{
    cudaError_t state = cudaEventQuery(comm->events[event]);
    *passed = state == cudaSuccess;
    return cuda_error("cudaEventQuery", state == cudaErrorNotReady ? cudaSuccess : state);
}

static const char *track_progress(struct communicator *comm, bool *moved, bool *idle)
{
    cudaStream_t stream = comm->streams[WATCHING_STREAM];
    TRY(has_passed(comm, WATCHED, moved));
    TRY(has_passed(comm, LAST_OP, idle));
    if (*moved && !*idle && ++comm->busy_polls % POLLS_PER_WAIT == 0) {
        TRY(CUDA(cudaStreamWaitEvent, stream, comm->events[LAST_OP], 0));
        TRY(CUDA(cudaEventRecord, comm->events[WATCHED], stream));
    }
    *moved &= !*idle;
    return comm->transport->check ? comm->transport->check(comm) : NULL;
}

const char *poll_comm(void *subject, bool *moved, bool *idle)
{
    struct communicator *comm = subject;
    return ON_DEVICE(comm->config.index, track_progress(comm, moved, idle));
}

void abort_ops(void *subject)
{
    struct communicator *comm = subject;
    if (comm->transport->abort)
        comm->transport->abort(comm);
}

/* Freeing waits for the device, which after an abort may need a moment, or never go on. */
static const char *free_resources(struct communicator *comm)
{
    bool idle = !comm->events[LAST_OP];
    for (int i = 0; !idle && i < CLOSING_MILLISECONDS && !has_passed(comm, LAST_OP, &idle); i++)
        usleep(idle ? 0 : 1000);
    if (comm->state)
        comm->transport->close(comm, !idle);
    const char *why = comm->scratch && idle ? CUDA(cudaFree, comm->scratch) : NULL;
    for (const struct pooled_event *pooled = comm->pool; pooled; pooled = pooled->next)
        keep_error(&why, pooled->event ? CUDA(cudaEventDestroy, pooled->event) : NULL);
    for (int i = 0; i < EVENTS && comm->events[i]; i++)
        keep_error(&why, CUDA(cudaEventDestroy, comm->events[i]));
    for (int i = 0; i < STREAMS && comm->streams[i]; i++)
        keep_error(&why, CUDA(cudaStreamDestroy, comm->streams[i]));
    return why;
}

void close_comm(void *subject)
{
    struct communicator *comm = subject;
    (void)ON_DEVICE(comm->config.index, free_resources(comm));
    for (struct pooled_event *pooled = comm->pool, *next; pooled; pooled = next) {
        next = pooled->next;
        free(pooled);
    }
    free(comm);
}
