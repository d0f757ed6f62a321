#include "device/cuda/lane.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/kernels.h"
#include "device/cuda/rounds.h"

enum { BOX_BYTES = 16 << 20, MESSAGE_BOX_BYTES = 4 << 20, SLOT_GRAIN = 256 };
enum { MOST_UNPROBED = 256, BLOCKS_PER_PROCESSOR = 8 };
/* CUDA cuts smaller allocations from one block, and would share all of that between processes. */
enum { SCRATCH_GRAIN = 2 << 20 };

const char *show_cards(struct lane *lane, const void *card, void *cards, size_t bytes)
{
    char *copies = malloc((size_t)lane->crew.size * bytes);
    if (!copies)
        return "out of memory";
    for (int member = 0; member < lane->crew.size; member++)
        memcpy(copies + (size_t)member * bytes, card, bytes);
    const char *why = lane->crew.swap(lane->crew.context, copies, cards, bytes, false);
    free(copies);
    return why;
}

const char *ask_all(struct lane *lane, bool *all)
{
    bool answers[AM__MOST_MEMBERS];
    TRY(show_cards(lane, all, answers, sizeof *all));
    for (int member = 0; member < lane->crew.size; member++)
        *all &= answers[member];
    return NULL;
}

const char *be_patient(struct lane *lane, unsigned tries)
{
    if (tries < 1000)
        sched_yield();
    else
        usleep(200);
    return lane->crew.heed(lane->crew.context);
}

static const char *try_transport(struct lane *lane, const struct transport *transport,
                                 const char **refusal)
{
    *refusal = NULL;
    lane->transport = transport;
    TRY(transport->open(lane, refusal));
    if (*refusal) {
        free(lane->way);
        lane->way = NULL;
        lane->transport = NULL;
    }
    return NULL;
}

static const char *equip(struct lane *lane)
{
    int least, greatest;
    TRY(CUDA(cudaSetDevice, lane->crew.index));
    /* Else this thread's polling would spoil any graph that another thread captures. */
    enum cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
    TRY(CUDA(cudaThreadExchangeStreamCaptureMode, &relaxed));
    TRY(CUDA(cudaDeviceGetAttribute, &lane->blocks, cudaDevAttrMultiProcessorCount,
             lane->crew.index));
    lane->blocks *= BLOCKS_PER_PROCESSOR;
    /* Peers wait for it, so it goes before the program's own work. */
    TRY(CUDA(cudaDeviceGetStreamPriorityRange, &least, &greatest));
    TRY(CUDA(cudaStreamCreateWithPriority, &lane->stream, cudaStreamNonBlocking, greatest));
    TRY(CUDA(cudaEventCreateWithFlags, &lane->probe, cudaEventDisableTiming));
    TRY(cuda_complaint("loading the kernels", load_kernels()));
    size_t members = (size_t)lane->crew.size;
    lane->slot = am__min((lane->crew.for_messages ? MESSAGE_BOX_BYTES : BOX_BYTES) / members,
                         lane->crew.chunk ? lane->crew.chunk : SIZE_MAX);
    lane->slot -= lane->slot % (lane->slot < SLOT_GRAIN ? 16 : SLOT_GRAIN);
    size_t grains = (3 * members * lane->slot + SCRATCH_GRAIN - 1) / SCRATCH_GRAIN;
    return CUDA(cudaMalloc, (void **)&lane->scratch, grains * SCRATCH_GRAIN);
}

const char *open_lane(const struct am__crew *crew, void **result, const char **transport)
{
    struct lane *lane = *result = calloc(1, sizeof *lane);
    if (!lane)
        return "out of memory";
    lane->crew = *crew;
    TRY(equip(lane));
    const char *refusal = NULL;
    if (crew->mode & AM__MAY_USE_NCCL)
        TRY(try_transport(lane, &nccl_transport, &refusal));
    if (crew->mode & AM__MAY_USE_PEER && !lane->transport)
        TRY(try_transport(lane, &peer_transport, &refusal));
    *transport = lane->transport ? lane->transport->name : NULL;
    return crew->mode & AM__MUST_NOT_STAGE ? refusal : NULL;
}

/* One event at a time tells that the device moves on. */
static const char *probe(struct lane *lane)
{
    if (lane->probing) {
        cudaError_t state = cudaEventQuery(lane->probe);
        if (state == cudaErrorNotReady)
            return lane->transport->check ? lane->transport->check(lane) : NULL;
        TRY(cuda_complaint("cudaEventQuery", state));
        lane->moved = true;
    }
    lane->probing = lane->since_probe;
    lane->since_probe = 0;
    return lane->probing ? CUDA(cudaEventRecord, lane->probe, lane->stream) : NULL;
}

const char *pace(struct lane *lane, size_t launches)
{
    for (unsigned tries = 0; lane->since_probe >= MOST_UNPROBED; tries++) {
        TRY(probe(lane));
        TRY(be_patient(lane, tries));
    }
    lane->since_probe += launches;
    return NULL;
}

static const char *put_on_stream(struct lane *lane, struct am__device_job *job)
{
    TRY(pace(lane, 1));
    TRY(CUDA(cudaStreamWaitEvent, lane->stream, ((struct mark *)job->mark)->ready, 0));
    bool done = false;
    if (job->op && lane->crew.mode & AM__INEXACT && lane->transport->reduce_inexactly)
        TRY(lane->transport->reduce_inexactly(lane, job, &done));
    return done ? NULL : run_rounds(lane, job);
}

const char *enqueue_job(void *subject, struct am__device_job *job)
{
    struct lane *lane = subject;
    lane->job = job;
    const char *why = put_on_stream(lane, job);
    lane->since_probe++; /* a probe may have been recorded since its last round */
    /* After a failure too: what is on the stream must end before the buffers are used again. */
    keep(&why, CUDA(cudaEventRecord, ((struct mark *)job->mark)->done, lane->stream));
    return why;
}

const char *watch_lane(void *subject, bool *moved, bool *idle)
{
    struct lane *lane = subject;
    TRY(probe(lane));
    *moved = lane->moved;
    *idle = !lane->probing;
    lane->moved = false;
    return NULL;
}

void abort_lane(void *subject)
{
    struct lane *lane = subject;
    if (lane->transport && lane->transport->abort)
        lane->transport->abort(lane);
}

const char *close_lane(void *subject)
{
    struct lane *lane = subject;
    /* Freeing waits for the device, which may be waiting for a dead rank's event. */
    bool is_busy = lane->stream && cudaStreamQuery(lane->stream) != cudaSuccess;
    const char *why = lane->transport && !is_busy ? lane->transport->close(lane) : NULL;
    keep(&why, lane->scratch && !is_busy ? CUDA(cudaFree, lane->scratch) : NULL);
    keep(&why, lane->probe ? CUDA(cudaEventDestroy, lane->probe) : NULL);
    keep(&why, lane->stream ? CUDA(cudaStreamDestroy, lane->stream) : NULL);
    free(lane->way);
    free(lane);
    return why;
}
