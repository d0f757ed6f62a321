/* The transport over NCCL. NCCL is loaded at run time, so the module works without it, and
 * shares a copy that the program has loaded. Its communicator is non-blocking, as only such a
 * one can be aborted safely: a call may return ncclInProgress, and is on the stream only once
 * that has passed. */
#include <dlfcn.h>
#include <nccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/collectives.h"

enum { OLDEST = NCCL_VERSION(2, 18, 0), FINALIZING_MILLISECONDS = 2000 };

/* clang-format off */
#define NCCL_FUNCTIONS(X) \
    X(GetVersion) X(GetUniqueId) X(GetErrorString) \
    X(CommInitRankConfig) X(CommGetAsyncError) X(CommAbort) X(CommFinalize) X(CommDestroy) \
    X(GroupStart) X(GroupEnd) X(Send) X(Recv) X(Broadcast) X(AllReduce) X(Reduce)
/* clang-format on */

#define NCCL_POINTER(name) __typeof__(nccl##name) *name; /* NOLINT(bugprone-macro-parentheses) */
static struct {
    NCCL_FUNCTIONS(NCCL_POINTER)
} nccl;
static char load_error[300]; /* empty if it can be used */

#define NCCL(function, ...) nccl_error("nccl" #function, nccl.function(__VA_ARGS__))

struct rank_info {
    bool has_nccl;
    char host[64]; /* as NCCL_HOSTID claims */
    cudaUUID_t gpu;
    ncclUniqueId id; /* the first rank's counts */
};

struct transport_state {
    ncclComm_t handle;
    struct rank_info infos[AM__MOST_DEVICE_RANKS];
};

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        snprintf(load_error, sizeof load_error, "this NCCL lacks %s", name);
    return function;
}

static void load_nccl(void)
{
    int version = 0;
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    if (!library) {
        snprintf(load_error, sizeof load_error, "NCCL is missing: %s", dlerror());
        return;
    }
#define NCCL_FIND(name) nccl.name = find(library, "nccl" #name);
    NCCL_FUNCTIONS(NCCL_FIND)
    if (!*load_error && (nccl.GetVersion(&version) != ncclSuccess || version < OLDEST))
        snprintf(load_error, sizeof load_error, "NCCL is of version %d, older than %d", version,
                 OLDEST);
}

static ncclComm_t handle_of(const struct communicator *comm)
{
    return ((struct transport_state *)comm->state)->handle;
}

static const char *nccl_error(const char *call, ncclResult_t result)
{
    return result == ncclSuccess || result == ncclInProgress
               ? NULL
               : format_error("%s: %s", call, nccl.GetErrorString(result));
}

static const char *query_state(struct communicator *comm, ncclResult_t *result)
{
    TRY(NCCL(CommGetAsyncError, handle_of(comm), result));
    return nccl_error("NCCL", *result);
}

static const char *check_nccl(struct communicator *comm)
{
    return query_state(comm, &(ncclResult_t){0});
}

static const char *await_enqueued(struct communicator *comm)
{
    ncclResult_t result;
    for (unsigned tries = 0;; tries++) {
        TRY(query_state(comm, &result));
        if (result != ncclInProgress)
            return NULL;
        TRY(back_off(comm, tries));
    }
}

/* `why` is what went wrong inside the group, which must be ended all the same. */
static const char *end_group(struct communicator *comm, const char *why)
{
    ncclResult_t result = nccl.GroupEnd();
    TRY(why);
    TRY(nccl_error("ncclGroupEnd", result));
    return await_enqueued(comm);
}

static const char *abort_nccl(struct communicator *comm)
{
    ncclComm_t handle = handle_of(comm);
    if (!handle)
        return NULL;
    ((struct transport_state *)comm->state)->handle = NULL;
    return NCCL(CommAbort, handle);
}

/* Finalizing sends what the GPU has handed over but the network has yet to carry. */
static const char *close_nccl(struct communicator *comm)
{
    ncclResult_t result = ncclInProgress;
    if (!handle_of(comm) || NCCL(CommFinalize, handle_of(comm)))
        return abort_nccl(comm);
    for (int i = 0;
         i < FINALIZING_MILLISECONDS && !query_state(comm, &result) && result == ncclInProgress;
         i++)
        usleep(1000);
    return result == ncclSuccess ? NCCL(CommDestroy, handle_of(comm)) : abort_nccl(comm);
}

/* NCCL_HOSTID makes NCCL take one GPU's processes for different hosts. */
static const char *check_ranks(const struct communicator *comm, const struct rank_info *infos)
{
    for (int rank = 0; rank < comm->config.size; rank++) {
        if (!infos[rank].has_nccl)
            return "a rank has no usable NCCL";
        for (int other = 0; other < rank; other++)
            if (!strcmp(infos[other].host, infos[rank].host) &&
                !memcmp(&infos[other].gpu, &infos[rank].gpu, sizeof infos->gpu))
                return "NCCL refuses two ranks on one GPU";
    }
    return NULL;
}

static const char *open_nccl(struct communicator *comm, const char **refusal)
{
    struct cudaDeviceProp properties;
    struct transport_state *state = comm->state;
    TRY(CUDA(cudaGetDeviceProperties, &properties, comm->config.index));
    struct rank_info info = {.gpu = properties.uuid};
    const char *host = getenv("NCCL_HOSTID");
    snprintf(info.host, sizeof info.host, "%s", host ? host : "");
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nccl);
    *refusal = *load_error ? load_error : NULL;
    if (!*refusal && comm->config.rank == 0)
        *refusal = NCCL(GetUniqueId, &info.id);
    info.has_nccl = !*refusal;
    TRY(host_all_gather(comm, &info, state->infos, sizeof info));
    if (*refusal || (*refusal = check_ranks(comm, state->infos)))
        return NULL;

    ncclConfig_t nccl_config = NCCL_CONFIG_INITIALIZER;
    nccl_config.blocking = 0;
    *refusal = NCCL(CommInitRankConfig, &state->handle, comm->config.size, state->infos[0].id,
                    comm->config.rank, &nccl_config);
    /* Ranks keep in touch, as NCCL would have the others wait for one that it has refused. */
    bool all_can = true, all_done = false;
    for (unsigned tries = 0; all_can && !all_done; tries++) {
        ncclResult_t result = ncclInProgress;
        *refusal = *refusal ? *refusal : query_state(comm, &result);
        all_can = !*refusal;
        all_done = result != ncclInProgress;
        TRY(host_all_true(comm, &all_can));
        TRY(host_all_true(comm, &all_done));
        TRY(back_off(comm, tries));
    }
    comm->sends_in_place = all_can;
    if (all_can)
        return NULL;
    *refusal = *refusal ? *refusal : "NCCL has refused another rank";
    return abort_nccl(comm);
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

static const char *exchange_nccl(struct communicator *comm, bool same_for_all, bool *more)
{
    (void)more; /* ranks that have nothing for each other need not keep step */
    for (int rank = 0; rank < comm->config.size; rank++)
        comm->io[rank].received = comm->io[rank].receive_buffer;
    TRY(NCCL(GroupStart));
    return end_group(comm, same_for_all ? broadcast_from_each(comm) : send_and_receive(comm));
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

static char *if_aligned(char *place, size_t width)
{
    return (uintptr_t)place % width ? NULL : place;
}

/* To `root`, or with -1 to all. The scratch's slots are adjacent, so a chunk may fill them all. */
static const char *reduce_range(struct communicator *comm, const struct am__view_range *in,
                                const struct am__view_range *out, int root)
{
    struct am__op_desc *desc = comm->desc;
    size_t chunk = comm->slot * (size_t)comm->config.size;
    ncclDataType_t type;
    ncclRedOp_t op;
    translate(desc, &type, &op);
    for (size_t at = 0, bytes; (bytes = bytes_at(in, at, chunk)); at += chunk, desc->steps++) {
        char *from = if_aligned(place_at(in, at), desc->width),
             *to = if_aligned(place_at(out, at), desc->width);
        TRY(throttle(comm, 1));
        if (!from)
            TRY(pack(comm, from = send_slot(comm, 0), in, at, bytes));
        to = to ? to : receive_slot(comm, 0);
        size_t count = bytes / desc->width;
        TRY(NCCL(GroupStart));
        TRY(end_group(comm, root < 0 ? NCCL(AllReduce, from, to, count, type, op, handle_of(comm),
                                            comm->stream)
                                     : NCCL(Reduce, from, to, count, type, op, root,
                                            handle_of(comm), comm->stream)));
        TRY(unpack(comm, out, at, to, bytes_at(out, at, chunk)));
    }
    return NULL;
}

static const char *reduce_inexactly(struct communicator *comm, struct am__op_desc *desc, bool *done)
{
    *done = comm->config.size > 1 && translate(desc, &(ncclDataType_t){0}, &(ncclRedOp_t){0});
    if (!*done)
        return NULL;
    desc->algorithm = "nccl's own";
    if (desc->kind != AM_REDUCE_SCATTER) {
        struct am__view_range in = {desc->outgoing->view, 0, desc->outgoing->view.bytes};
        struct am__view_range out = {desc->incoming->view, 0, desc->incoming->view.bytes};
        return reduce_range(comm, &in, &out, desc->kind == AM_REDUCE ? desc->root : -1);
    }
    for (int root = 0; root < comm->config.size; root++)
        TRY(reduce_range(comm, &desc->outgoing[root], &desc->incoming[root], root));
    return NULL;
}

const struct transport nccl_transport = {"nccl",
                                         sizeof(struct transport_state),
                                         open_nccl,
                                         exchange_nccl,
                                         .reduce_inexactly = reduce_inexactly,
                                         .abort = abort_nccl,
                                         .check = check_nccl,
                                         .close = close_nccl};
