/* The contiguous calls with counts and displacements, such as am_all_gatherv. Each runs as the
 * general call on vectors: see coll/given_parts.h. */
#include "allmesh/collectives.h"
#include "coll/given_parts.h"
#include "comm/run.h"

/* A vector as long as all parts together. */
static am_status describe_parts(const am_comm *comm, am_tensor *vector, const void *data,
                                am_dtype dtype, const size_t *counts, const char *name)
{
    AM__CHECK_ARG(counts, "%s is NULL", name);
    size_t total = 0;
    for (int rank = 0; rank < comm->link.size; rank++)
        AM__CHECK_ARG(!__builtin_add_overflow(total, counts[rank], &total),
                      "%s add up to more than a size_t holds", name);
    *vector = am_vector(data, total, dtype);
    return AM_OK;
}

/* The side that has every rank's part, of a call whose other side has this rank's alone. */
static am_status describe_whole(const am_comm *comm, am_call *call, am_tensor *whole,
                                const void *data, const am_tensor *own, const size_t *counts)
{
    int rank = comm->link.rank;
    if (call->kind != AM_ALL_GATHER && call->root != rank)
        return AM_OK;
    AM__TRY(describe_parts(comm, whole, data, own->dtype, counts, "counts"));
    AM__CHECK_ARG(own->shape[0] == counts[rank], "count is %zu, but counts[%d] is %zu",
                  own->shape[0], rank, counts[rank]);
    call->split.counts = counts;
    return AM_OK;
}

/* A call that is known to be invalid still takes its turn, so that the other ranks hear of it. */
static am_status run(am_comm *comm, const am_call *call, am_status described,
                     const struct am__given_parts *parts)
{
    struct am__task task;
    am__task_init(&task);
    task.call = *call;
    task.parts = parts;
    am__task_set_error(&task, described);
    return am__run(comm, &task);
}

static am_status gather(am_comm *comm, am_call call, void *out, const size_t *counts,
                        const size_t *displacements)
{
    AM__TRY(am__check_handle(comm));
    am_status status = describe_whole(comm, &call, &call.out, out, &call.in, counts);
    return run(comm, &call, status, &(struct am__given_parts){.recv_displacements = displacements});
}

am_status am_all_gatherv(am_comm *comm, const void *in, size_t count, void *out,
                         const size_t *counts, const size_t *displacements, am_dtype dtype)
{
    return gather(comm, (am_call){.kind = AM_ALL_GATHER, .in = am_vector(in, count, dtype)}, out,
                  counts, displacements);
}

am_status am_gatherv(am_comm *comm, const void *in, size_t count, void *out, const size_t *counts,
                     const size_t *displacements, am_dtype dtype, int root)
{
    return gather(comm,
                  (am_call){.kind = AM_GATHER, .in = am_vector(in, count, dtype), .root = root},
                  out, counts, displacements);
}

am_status am_scatterv(am_comm *comm, const void *in, const size_t *counts,
                      const size_t *displacements, void *out, size_t count, am_dtype dtype,
                      int root)
{
    AM__TRY(am__check_handle(comm));
    am_call call = {.kind = AM_SCATTER, .out = am_vector(out, count, dtype), .root = root};
    am_status status = describe_whole(comm, &call, &call.in, in, &call.out, counts);
    return run(comm, &call, status, &(struct am__given_parts){.send_displacements = displacements});
}

am_status am_all_to_allv(am_comm *comm, const void *in, const size_t *send_counts,
                         const size_t *send_displacements, void *out, const size_t *recv_counts,
                         const size_t *recv_displacements, am_dtype dtype)
{
    AM__TRY(am__check_handle(comm));
    am_call call = {.kind = AM_EXCHANGE, .send_counts = send_counts};
    am_status status = describe_parts(comm, &call.in, in, dtype, send_counts, "send_counts");
    if (status == AM_OK)
        status = describe_parts(comm, &call.out, out, dtype, recv_counts, "recv_counts");
    return run(comm, &call, status,
               &(struct am__given_parts){send_displacements, recv_displacements, recv_counts});
}
