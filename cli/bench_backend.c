#include "bench_backend.h"

#include <stdlib.h>

#include "console.h"

void check_status(am_status status, const am_comm *comm)
{
    if (status != AM_OK)
        die(EXIT_FAILURE, "%s", am_error(comm));
}

static am_tensor view(const am_comm *comm, const struct call *call, void *data, bool of_all_ranks)
{
    size_t pieces = of_all_ranks ? (size_t)am_size(comm) : 1;
    if (call->columns)
        return am_matrix(data, call->count / call->columns, pieces * call->columns, call->dtype);
    return am_vector(data, pieces * call->count, call->dtype);
}

/* This is timed with every call, as a program too would describe each call anew. */
static inline am_call describe(const am_comm *comm, const struct call *call)
{
    am_kind kind = call->kind;
    bool scatters = kind == AM_REDUCE_SCATTER || kind == AM_SCATTER || kind == AM_ALL_TO_ALL;
    bool gathers = kind == AM_ALL_GATHER || kind == AM_GATHER || kind == AM_ALL_TO_ALL;
    return (am_call){
        .struct_size = sizeof(am_call),
        .kind = kind,
        .op = call->op,
        .in = view(comm, call, call->in, scatters),
        .out = view(comm, call, call->out, gathers),
        .root = ROOT,
        .peer = call->peer,
        .dim = call->columns ? 1 : 0,
        .factor = call->op == AM_SCALED_SUM ? scale_factor(am_rank(comm)) : 0,
        .label = "allmesh bench",
    };
}

static void via_run(void *comm, const struct call *call)
{
    am_call general = describe(comm, call);
    check_status(am_run(comm, &general), comm);
}

static am_request *post(am_comm *comm, const struct call *call)
{
    am_request *request;
    am_call general = describe(comm, call);
    check_status(am_post(comm, &general, &request), comm);
    return request;
}

static void via_post(void *comm, const struct call *call)
{
    check_status(am_wait(post(comm, call)), comm);
}

static am_status broadcast_in_chunks(am_comm *comm, const struct call *call)
{
    size_t width = am_dtype_size(call->dtype);
    am_transfer transfer = {.struct_size = sizeof transfer,
                            .data = call->out,
                            .count = call->count,
                            .dtype = call->dtype,
                            .root = ROOT,
                            .plan = {call->count, width, call->budget / width}};
    return am_broadcast_chunked(comm, &transfer);
}

static am_status call_flat(am_comm *comm, const struct call *call)
{
    switch (call->kind) {
    case AM_ALL_REDUCE:
        return am_all_reduce(comm, call->in, call->out, call->count, call->dtype, call->op);
    case AM_REDUCE:
        return am_reduce(comm, call->in, call->out, call->count, call->dtype, call->op, ROOT);
    case AM_ALL_GATHER:
        return am_all_gather(comm, call->in, call->out, call->count, call->dtype);
    case AM_GATHER:
        return am_gather(comm, call->in, call->out, call->count, call->dtype, ROOT);
    case AM_REDUCE_SCATTER:
        return am_reduce_scatter(comm, call->in, call->out, call->count, call->dtype, call->op);
    case AM_SCATTER:
        return am_scatter(comm, call->in, call->out, call->count, call->dtype, ROOT);
    case AM_ALL_TO_ALL:
        return am_all_to_all(comm, call->in, call->out, call->count, call->dtype);
    case AM_BROADCAST:
        if (call->budget)
            return broadcast_in_chunks(comm, call);
        return am_broadcast(comm, call->out, call->count, call->dtype, ROOT);
    case AM_SEND:
        return am_send(comm, call->in, call->count, call->dtype, call->peer, 0);
    case AM_RECV:
        return am_recv(comm, call->out, call->count, call->dtype, call->peer, 0);
    default:
        return am_barrier(comm);
    }
}

static void via_flat(void *comm, const struct call *call)
{
    /* The flat calls have no place for a factor or a dimension. */
    if (call->op == AM_SCALED_SUM || call->columns)
        via_run(comm, call);
    else
        check_status(call_flat(comm, call), comm);
}

static void send_and_receive_via_flat(void *comm, const struct call *call)
{
    am_request *requests[2 * MOST_POSTED];
    size_t posted = (size_t)call->posted, bytes = call->count * am_dtype_size(call->dtype);
    for (size_t i = 0; i < posted; i++)
        check_status(am_post_recv(comm, (char *)call->out + i * bytes, call->count, call->dtype,
                                  call->peer, 0, NULL, &requests[i]),
                     comm);
    for (size_t i = 0; i < posted; i++)
        check_status(am_post_send(comm, (char *)call->in + i * bytes, call->count, call->dtype,
                                  call->peer, 0, &requests[posted + i]),
                     comm);
    check_status(am_wait_all(requests, 2 * posted), comm);
}

static void send_and_receive_via_post(void *comm, const struct call *call)
{
    am_request *requests[2 * MOST_POSTED];
    size_t posted = (size_t)call->posted, bytes = call->count * am_dtype_size(call->dtype);
    struct call message = *call;
    message.kind = AM_RECV;
    for (size_t i = 0; i < posted; i++) {
        message.out = (char *)call->out + i * bytes;
        requests[i] = post(comm, &message);
    }
    message.kind = AM_SEND;
    for (size_t i = 0; i < posted; i++) {
        message.in = (char *)call->in + i * bytes;
        requests[posted + i] = post(comm, &message);
    }
    check_status(am_wait_all(requests, 2 * posted), comm);
}

static const char *last_algorithm(void *comm)
{
    am_stats stats = {.struct_size = sizeof stats};
    check_status(am_last_stats(comm, &stats), comm);
    return stats.algorithm;
}

static void *allocate_shared(void *comm, size_t bytes)
{
    void *memory;
    check_status(am_alloc(comm, bytes, &memory), comm);
    return memory;
}

static void release_shared(void *comm, void *memory)
{
    am_free(comm, memory);
}

struct backend backend_of(const struct bench_options *options, am_comm *comm)
{
    /* The thread starts at the first post. */
    if (options->progress_thread)
        via_post(comm, &(struct call){.kind = AM_BARRIER});
    return (struct backend){
        .name = "allmesh",
        .context = comm,
        .rank = am_rank(comm),
        .ranks = am_size(comm),
        .run = options->via == VIA_FLAT  ? via_flat
               : options->via == VIA_RUN ? via_run
                                         : via_post,
        .send_and_receive =
            options->via == VIA_FLAT ? send_and_receive_via_flat : send_and_receive_via_post,
        .algorithm = last_algorithm,
        .allocate = options->alloc ? allocate_shared : allocate_private,
        .release = options->alloc ? release_shared : release_private,
    };
}
