/* Trading through NCCL. Its communicator is non-blocking, as only such a one can be aborted safely:
 * a call may return ncclInProgress, and is then on the stream only once the state has settled. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/cuda/nccl_library.h"
#include "device/cuda/rounds.h"

enum { FINALIZING_MILLISECONDS = 2000 };

#define NCCL(function, ...) nccl_complaint("nccl" #function, nccl.function(__VA_ARGS__))

struct card {
    bool has_nccl;
    char host[64]; /* as NCCL_HOSTID claims */
    cudaUUID_t gpu;
    ncclUniqueId id; /* the first member's counts */
};

struct way {
    ncclComm_t comm;
    struct card cards[AM__MOST_MEMBERS];
};

static ncclComm_t comm_of(const struct lane *lane)
{
    return lane->way ? ((struct way *)lane->way)->comm : NULL;
}

static const char *nccl_complaint(const char *call, ncclResult_t result)
{
    return result == ncclSuccess || result == ncclInProgress
               ? NULL
               : complain("%s: %s", call, nccl.GetErrorString(result));
}

static const char *ask_state(struct lane *lane, ncclResult_t *state)
{
    TRY(NCCL(CommGetAsyncError, comm_of(lane), state));
    return nccl_complaint("NCCL", *state);
}

static const char *check_nccl(struct lane *lane)
{
    return ask_state(lane, &(ncclResult_t){0});
}

static const char *settle(struct lane *lane)
{
    ncclResult_t state;
    for (unsigned tries = 0;; tries++) {
        TRY(ask_state(lane, &state));
        if (state != ncclInProgress)
            return NULL;
        TRY(be_patient(lane, tries));
    }
}

/* `why` is what went wrong inside the group, which must be ended all the same. */
static const char *end_group(struct lane *lane, const char *why)
{
    ncclResult_t result = nccl.GroupEnd();
    TRY(why);
    TRY(nccl_complaint("ncclGroupEnd", result));
    return settle(lane);
}

static const char *abort_comm(struct lane *lane)
{
    ncclComm_t comm = comm_of(lane);
    if (!comm)
        return NULL;
    ((struct way *)lane->way)->comm = NULL;
    return NCCL(CommAbort, comm);
}

static void abort_nccl(struct lane *lane)
{
    abort_comm(lane); /* a failure has been reported already */
}

/* Finalizing sends what the GPU has handed over but the network has yet to carry. */
static const char *close_nccl(struct lane *lane)
{
    ncclResult_t state = ncclInProgress;
    if (!comm_of(lane) || NCCL(CommFinalize, comm_of(lane)))
        return abort_comm(lane);
    for (int i = 0;
         i < FINALIZING_MILLISECONDS && !ask_state(lane, &state) && state == ncclInProgress; i++)
        usleep(1000);
    return state == ncclSuccess ? NCCL(CommDestroy, comm_of(lane)) : abort_comm(lane);
}

/* NCCL_HOSTID makes NCCL take one GPU's processes for different hosts. */
static const char *judge_cards(const struct lane *lane, const struct card *cards)
{
    for (int member = 0; member < lane->crew.size; member++) {
        if (!cards[member].has_nccl)
            return "a rank has no usable NCCL";
        for (int other = 0; other < member; other++)
            if (!strcmp(cards[other].host, cards[member].host) &&
                !memcmp(&cards[other].gpu, &cards[member].gpu, sizeof cards->gpu))
                return "NCCL refuses two ranks on one GPU";
    }
    return NULL;
}

static const char *open_nccl(struct lane *lane, const char **refusal)
{
    struct cudaDeviceProp facts;
    struct way *way = lane->way = calloc(1, sizeof *way);
    if (!way)
        return "out of memory";
    TRY(CUDA(cudaGetDeviceProperties, &facts, lane->crew.index));
    struct card card = {.gpu = facts.uuid};
    const char *host = getenv("NCCL_HOSTID");
    snprintf(card.host, sizeof card.host, "%s", host ? host : "");
    *refusal = load_nccl();
    if (!*refusal && lane->crew.own == 0)
        *refusal = NCCL(GetUniqueId, &card.id);
    card.has_nccl = !*refusal;
    TRY(show_cards(lane, &card, way->cards, sizeof card));
    if (*refusal || (*refusal = judge_cards(lane, way->cards)))
        return NULL;

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    *refusal = NCCL(CommInitRankConfig, &way->comm, lane->crew.size, way->cards[0].id,
                    lane->crew.own, &config);
    /* Members keep in touch, as NCCL would have the others wait for one that it has refused. */
    bool all_can = true, all_done = false;
    for (unsigned tries = 0; all_can && !all_done; tries++) {
        ncclResult_t state = ncclInProgress;
        *refusal = *refusal ? *refusal : ask_state(lane, &state);
        all_can = !*refusal;
        all_done = state != ncclInProgress;
        TRY(ask_all(lane, &all_can));
        TRY(ask_all(lane, &all_done));
        TRY(be_patient(lane, tries));
    }
    lane->offers_anywhere = all_can;
    if (all_can)
        return NULL;
    *refusal = *refusal ? *refusal : "NCCL has refused another rank";
    return abort_comm(lane);
}

/* Every member names the roots in the same order. */
static const char *broadcast_deals(struct lane *lane)
{
    const struct deal *own = &lane->deals[(lane->crew.own + 1) % lane->crew.size];
    for (int root = 0; root < lane->crew.size; root++) {
        bool is_own = root == lane->crew.own;
        char *data = is_own ? (char *)own->offer : lane->deals[root].landing;
        size_t bytes = is_own ? own->offered : lane->deals[root].wanted;
        if (bytes)
            TRY(NCCL(Broadcast, data, data, bytes, ncclUint8, root, comm_of(lane), lane->stream));
    }
    return NULL;
}

static const char *swap_deals(struct lane *lane)
{
    for (int member = 0; member < lane->crew.size; member++) {
        const struct deal *deal = &lane->deals[member];
        if (member != lane->crew.own && deal->offered)
            TRY(NCCL(Send, deal->offer, deal->offered, ncclUint8, member, comm_of(lane),
                     lane->stream));
        if (member != lane->crew.own && deal->wanted)
            TRY(NCCL(Recv, deal->landing, deal->wanted, ncclUint8, member, comm_of(lane),
                     lane->stream));
    }
    return NULL;
}

static const char *trade_nccl(struct lane *lane, bool alike, bool *more)
{
    (void)more; /* members that have nothing for each other need not keep step */
    for (int member = 0; member < lane->crew.size; member++)
        lane->deals[member].found = lane->deals[member].landing;
    TRY(NCCL(GroupStart));
    return end_group(lane, alike ? broadcast_deals(lane) : swap_deals(lane));
}

static bool translate(const struct am__device_job *job, ncclDataType_t *type, ncclRedOp_t *op)
{
    /* One above NCCL's numbers, so that 0 is none. */
    static const int types[AM_BOOL + 1] = {
        [AM_F16] = ncclFloat16 + 1, [AM_BF16] = ncclBfloat16 + 1, [AM_F32] = ncclFloat32 + 1,
        [AM_F64] = ncclFloat64 + 1, [AM_I8] = ncclInt8 + 1,       [AM_I32] = ncclInt32 + 1,
        [AM_I64] = ncclInt64 + 1,   [AM_U8] = ncclUint8 + 1,      [AM_U32] = ncclUint32 + 1,
        [AM_U64] = ncclUint64 + 1};
    static const int ops[AM_SCALED_SUM + 1] = {[AM_SUM] = ncclSum + 1,
                                               [AM_MEAN] = ncclAvg + 1,
                                               [AM_PROD] = ncclProd + 1,
                                               [AM_MIN] = ncclMin + 1,
                                               [AM_MAX] = ncclMax + 1};
    *type = (ncclDataType_t)(types[job->dtype] - 1);
    *op = (ncclRedOp_t)(ops[job->op] - 1);
    /* NCCL's mean of integers may overflow, which is more than inexact. */
    return types[job->dtype] && ops[job->op] && !(job->op == AM_MEAN && job->dtype >= AM_I8);
}

static char *if_aligned(char *place, size_t width)
{
    return (uintptr_t)place % width ? NULL : place;
}

/* To `root`, or with -1 to all. A box's slots are adjacent, so a chunk may fill them all. */
static const char *reduce_piece(struct lane *lane, const struct am__piece *in,
                                const struct am__piece *out, int root)
{
    struct am__device_job *job = lane->job;
    size_t chunk = lane->slot * (size_t)lane->crew.size;
    ncclDataType_t type;
    ncclRedOp_t op;
    translate(job, &type, &op);
    for (size_t at = 0, bytes; (bytes = bytes_at(in, at, chunk)); at += chunk, job->steps++) {
        char *from = if_aligned(place_at(in, at), job->width),
             *to = if_aligned(place_at(out, at), job->width);
        TRY(pace(lane, 1));
        if (!from)
            TRY(pack(lane, from = outbox(lane, 0), in, at, bytes));
        to = to ? to : inbox(lane, 0);
        size_t count = bytes / job->width;
        TRY(NCCL(GroupStart));
        TRY(end_group(
            lane,
            root < 0 ? NCCL(AllReduce, from, to, count, type, op, comm_of(lane), lane->stream)
                     : NCCL(Reduce, from, to, count, type, op, root, comm_of(lane), lane->stream)));
        TRY(unpack(lane, out, at, to, bytes_at(out, at, chunk)));
    }
    return NULL;
}

static const char *reduce_inexactly(struct lane *lane, struct am__device_job *job, bool *done)
{
    *done = lane->crew.size > 1 && translate(job, &(ncclDataType_t){0}, &(ncclRedOp_t){0});
    if (!*done)
        return NULL;
    job->algorithm = "nccl's own";
    if (job->kind != AM_REDUCE_SCATTER) {
        struct am__piece in = {job->outgoing->view, 0, job->outgoing->view.bytes};
        struct am__piece out = {job->incoming->view, 0, job->incoming->view.bytes};
        return reduce_piece(lane, &in, &out, job->kind == AM_REDUCE ? job->root : -1);
    }
    for (int root = 0; root < lane->crew.size; root++)
        TRY(reduce_piece(lane, &job->outgoing[root], &job->incoming[root], root));
    return NULL;
}

const struct transport nccl_transport = {"nccl",           open_nccl,  trade_nccl, NULL,
                                         reduce_inexactly, abort_nccl, check_nccl, close_nccl};
