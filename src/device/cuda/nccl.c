/* The transport over NCCL. NCCL is loaded at run time, so the module works without it, and
 * shares a copy that the program has loaded.
 *
 * Its communicator is a blocking one, as the other kind starts a thread for every call. Making,
 * aborting and destroying it may each wait for ever: for other ranks, for the program's streams, or
 * for its graphs to be destroyed. So a thread that nobody joins does those three. */
#include <dlfcn.h>
#include <nccl.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "device/cuda/communicator.h"

enum { OLDEST = NCCL_VERSION(2, 18, 0), CLOSING_MILLISECONDS = 1000, LEAVING_SECONDS = 1 };

/* clang-format off */
#define NCCL_FUNCTIONS(X) \
    X(GetVersion) X(GetUniqueId) X(GetErrorString) \
    X(CommInitRank) X(CommGetAsyncError) X(CommAbort) X(CommDestroy) X(GroupStart) X(GroupEnd) \
    X(Send) X(Recv) X(Broadcast) X(AllGather) X(AllReduce) X(Reduce) X(ReduceScatter)
/* clang-format on */

#define NCCL_POINTER(name) __typeof__(nccl##name) *name; /* NOLINT(bugprone-macro-parentheses) */
static struct {
    NCCL_FUNCTIONS(NCCL_POINTER)
} nccl;
static char load_error[300]; /* empty if it can be used */

#define NCCL(function, ...) nccl_error("nccl" #function, nccl.function(__VA_ARGS__))

struct rank_info {
    char host[64]; /* as NCCL_HOSTID claims */
    cudaUUID_t gpu;
};

/* The communicator and its thread share this, and the last to let go frees it. */
struct instance {
    _Atomic int references;
    struct am__device_config config;
    ncclUniqueId id;
    ncclComm_t handle;
    _Atomic ncclResult_t started; /* ncclInProgress until the handle is made, or is not */
    _Atomic bool aborted;
    pthread_mutex_t lock; /* held while enqueuing */
    sem_t ending;
};

static void load_nccl(void)
{
    int version = 0;
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
#define NCCL_FIND(name) \
    library = library && (nccl.name = dlsym(library, "nccl" #name)) ? library : NULL;
    NCCL_FUNCTIONS(NCCL_FIND)
    if (!library)
        snprintf(load_error, sizeof load_error, "NCCL is missing: %s", dlerror());
    else if (nccl.GetVersion(&version) != ncclSuccess || version < OLDEST)
        snprintf(load_error, sizeof load_error, "NCCL's version is %d, below %d", version, OLDEST);
}

static ncclComm_t handle_of(const struct communicator *comm)
{
    return ((struct instance *)comm->state)->handle;
}

static const char *nccl_error(const char *call, ncclResult_t result)
{
    return result == ncclSuccess || result == ncclInProgress
               ? NULL
               : format_error("%s: %s", call, nccl.GetErrorString(result));
}

/* NCCL_COMM_BLOCKING=0 makes any call return early. */
static ncclResult_t complete(struct instance *instance, ncclResult_t result)
{
    while (result == ncclInProgress && !instance->aborted) {
        ncclResult_t asked = nccl.CommGetAsyncError(instance->handle, &result);
        result = asked == ncclSuccess ? result : asked;
        sched_yield();
    }
    return result == ncclInProgress ? ncclRemoteError : result;
}

static void release_instance(struct instance *instance)
{
    if (--instance->references == 0)
        free(instance);
}

static void *own_handle(void *subject)
{
    struct instance *instance = subject;
    const struct am__device_config *config = &instance->config;
    instance->started = enter_device(config->index, &(struct scope){0})
                            ? ncclUnhandledCudaError
                            : complete(instance, nccl.CommInitRank(&instance->handle, config->size,
                                                                   instance->id, config->rank));
    while (sem_wait(&instance->ending) != 0)
        continue;
    /* NCCL wants no thread inside it at an abort. But only an abort gets out one that is stuck. */
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += LEAVING_SECONDS;
    if (pthread_mutex_timedlock(&instance->lock, &until) == 0)
        pthread_mutex_unlock(&instance->lock);
    if (instance->handle)
        (instance->aborted ? nccl.CommAbort : nccl.CommDestroy)(instance->handle);
    release_instance(instance);
    return NULL;
}

static const char *start_instance(struct communicator *comm, const ncclUniqueId *id)
{
    struct instance *instance = malloc(sizeof *instance);
    if (!instance)
        return "out of memory";
    *instance = (struct instance){2, comm->config, *id, .started = ncclInProgress};
    pthread_mutex_init(&instance->lock, NULL);
    sem_init(&instance->ending, 0, 0);
    pthread_t thread;
    if (comm->config.start_thread(&thread, "allmesh nccl", own_handle, instance) != AM_OK) {
        free(instance);
        return "cannot start a thread";
    }
    pthread_detach(thread);
    comm->state = instance;
    return NULL;
}

static void abort_nccl(struct communicator *comm)
{
    struct instance *instance = comm->state;
    instance->aborted = true;
    sem_post(&instance->ending);
}

/* Destroying sends what the GPU has handed over but the network has yet to carry. */
static void close_nccl(struct communicator *comm, bool is_busy)
{
    struct instance *instance = comm->state;
    instance->aborted = instance->aborted || is_busy || !comm->sends_in_place;
    sem_post(&instance->ending);
    bool may_end = !is_busy && instance->started != ncclInProgress;
    for (int i = 0; may_end && i < CLOSING_MILLISECONDS && instance->references > 1; i++)
        usleep(1000);
    release_instance(instance);
}

static const char *check_nccl(struct communicator *comm)
{
    ncclResult_t result;
    TRY(NCCL(CommGetAsyncError, handle_of(comm), &result));
    return nccl_error("NCCL", result);
}

/* NCCL_HOSTID makes NCCL take one GPU's processes for different hosts. */
static const char *check_ranks(struct communicator *comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nccl);
    struct cudaDeviceProp properties = {0};
    TRY(agree(comm, *load_error ? load_error
                                : CUDA(cudaGetDeviceProperties, &properties, comm->config.index)));
    struct rank_info own = {.gpu = properties.uuid}, infos[AM__MOST_DEVICE_RANKS];
    const char *host = getenv("NCCL_HOSTID");
    snprintf(own.host, sizeof own.host, "%s", host ? host : "");
    TRY(HOST_ALL_GATHER(comm, &own, infos));
    for (int rank = 0; rank < comm->config.size; rank++)
        for (int other = 0; other < rank; other++)
            if (!memcmp(&infos[other], &infos[rank], sizeof own))
                return "NCCL refuses two ranks on one GPU";
    return NULL;
}

static const char *open_nccl(struct communicator *comm)
{
    ncclUniqueId id = {0}, ids[AM__MOST_DEVICE_RANKS];
    TRY(check_ranks(comm));
    /* Only now, as an id comes with a listener that ends when all ranks have connected. */
    TRY(agree(comm, comm->config.rank == 0 ? NCCL(GetUniqueId, &id) : NULL));
    TRY(HOST_ALL_GATHER(comm, &id, ids));
    TRY(agree(comm, start_instance(comm, ids)));

    /* Ranks keep in touch, as NCCL would have the others wait for one that it has refused. */
    const struct instance *instance = comm->state;
    for (time_t start = time(NULL); !comm->sends_in_place; usleep(200)) {
        ncclResult_t result = instance->started;
        bool is_late =
            result == ncclInProgress && difftime(time(NULL), start) > comm->config.timeout + 1;
        TRY(agree(comm, is_late ? "NCCL has not started in time"
                                : nccl_error("ncclCommInitRank", result)));
        comm->sends_in_place = !agree(comm, result == ncclInProgress ? "NCCL is starting" : NULL);
    }
    return NULL;
}

/* Never empty: that crashes NCCL 2.19 to 2.25 if the communicator does not block. */
static const char *run_group(struct communicator *comm, const char *(*add)(struct communicator *))
{
    struct instance *instance = comm->state;
    pthread_mutex_lock(&instance->lock);
    const char *why = instance->aborted ? "NCCL has been aborted" : NCCL(GroupStart);
    if (!why) {
        why = add(comm); /* the group must be ended all the same */
        ncclResult_t result = complete(instance, nccl.GroupEnd());
        why = why ? why : nccl_error("ncclGroupEnd", result);
    }
    pthread_mutex_unlock(&instance->lock);
    return why;
}

static const char *gather_inputs(struct communicator *comm)
{
    return NCCL(AllGather, comm->io->send_buffer, comm->io->receive_buffer, comm->io->send_bytes,
                ncclUint8, handle_of(comm), comm->stream);
}

/* Every rank names the roots in the same order. */
static const char *broadcast_from_each(struct communicator *comm)
{
    const struct peer_io *own = &comm->io[(comm->config.rank + 1) % comm->config.size];
    for (int root = 0; root < comm->config.size; root++) {
        bool is_own = root == comm->config.rank;
        char *data = is_own ? (char *)own->send_buffer : comm->io[root].receive_buffer;
        size_t bytes = is_own ? own->send_bytes : comm->io[root].receive_bytes;
        if (bytes)
            TRY(NCCL(Broadcast, data, data, bytes, ncclUint8, root, handle_of(comm), comm->stream));
    }
    return NULL;
}

static const char *send_and_receive(struct communicator *comm)
{
    for (int rank = 0; rank < comm->config.size; rank++) {
        const struct peer_io *io = &comm->io[rank];
        if (rank != comm->config.rank && io->send_bytes)
            TRY(NCCL(Send, io->send_buffer, io->send_bytes, ncclUint8, rank, handle_of(comm),
                     comm->stream));
        if (rank != comm->config.rank && io->receive_bytes)
            TRY(NCCL(Recv, io->receive_buffer, io->receive_bytes, ncclUint8, rank, handle_of(comm),
                     comm->stream));
    }
    return NULL;
}

/* Ranks that have nothing for each other need not keep step. */
static const char *exchange_nccl(struct communicator *comm, bool same_for_all)
{
    bool moves = false;
    for (int rank = 0; rank < comm->config.size; rank++) {
        struct peer_io *io = &comm->io[rank];
        io->received = io->receive_buffer;
        moves |= rank != comm->config.rank && (io->send_bytes || io->receive_bytes);
    }
    return !moves ? NULL
                  : run_group(comm, comm->desc->one_shot ? gather_inputs
                                    : same_for_all       ? broadcast_from_each
                                                         : send_and_receive);
}

static bool translate(const struct am__op_desc *desc, ncclDataType_t *type, ncclRedOp_t *op)
{
    /* One above NCCL's numbers, so that 0 is none. */
    static const int types[AM_BOOL + 1] = {
        [AM_F16] = ncclFloat16 + 1, [AM_BF16] = ncclBfloat16 + 1, [AM_F32] = ncclFloat32 + 1,
        [AM_F64] = ncclFloat64 + 1, [AM_I8] = ncclInt8 + 1,       [AM_I32] = ncclInt32 + 1,
        [AM_I64] = ncclInt64 + 1,   [AM_U8] = ncclUint8 + 1,      [AM_U32] = ncclUint32 + 1,
        [AM_U64] = ncclUint64 + 1};
    static const int ops[AM_MAXIMUM + 1] = {[AM_SUM] = ncclSum + 1,
                                            [AM_MEAN] = ncclAvg + 1,
                                            [AM_PROD] = ncclProd + 1,
                                            [AM_MIN] = ncclMin + 1,
                                            [AM_MAX] = ncclMax + 1};
    *type = (ncclDataType_t)(types[desc->dtype] - 1);
    *op = (ncclRedOp_t)(ops[desc->op] - 1);
    /* NCCL's mean of integers may overflow, which is more than inexact. */
    return types[desc->dtype] && ops[desc->op] && !(desc->op == AM_MEAN && desc->dtype >= AM_I8);
}

static bool is_even(const struct communicator *comm, const struct am__view_range *ranges)
{
    for (int rank = 1; rank < comm->config.size; rank++)
        if (ranges[rank].length != ranges->length)
            return false;
    return true;
}

static const char *add_whole_op(struct communicator *comm)
{
    const struct am__op_desc *desc = comm->desc;
    const struct am__view *in = &desc->outgoing[comm->config.rank].view;
    char *out = desc->incoming[comm->config.rank].view.base;
    ncclComm_t handle = handle_of(comm);
    if (desc->kind == AM_ALL_GATHER)
        return NCCL(AllGather, in->base, desc->incoming->view.base, in->bytes, ncclUint8, handle,
                    comm->stream);
    ncclDataType_t type;
    ncclRedOp_t op;
    translate(desc, &type, &op);
    size_t count = in->bytes / desc->width;
    if (desc->kind == AM_ALL_REDUCE)
        return NCCL(AllReduce, in->base, out, count, type, op, handle, comm->stream);
    if (desc->kind == AM_REDUCE)
        return NCCL(Reduce, in->base, out, count, type, op, desc->root, handle, comm->stream);
    return NCCL(ReduceScatter, desc->outgoing->view.base, out, count, type, op, handle,
                comm->stream);
}

static const char *enqueue_whole(struct communicator *comm, bool *done)
{
    struct am__op_desc *desc = comm->desc;
    bool reduces = desc->op && comm->config.mode & AM__INEXACT &&
                   translate(desc, &(ncclDataType_t){0}, &(ncclRedOp_t){0}) &&
                   (desc->kind != AM_REDUCE_SCATTER || is_even(comm, desc->outgoing));
    *done = desc->outgoing[comm->config.rank].view.bytes &&
            (reduces || (desc->kind == AM_ALL_GATHER && is_even(comm, desc->incoming)));
    if (!*done)
        return NULL;
    desc->algorithm = reduces ? "nccl's own" : desc->algorithm;
    desc->steps++;
    return run_group(comm, add_whole_op);
}

const struct transport nccl_transport = {"nccl",
                                         open_nccl,
                                         exchange_nccl,
                                         .enqueue_whole = enqueue_whole,
                                         .abort = abort_nccl,
                                         .check = check_nccl,
                                         .close = close_nccl};
