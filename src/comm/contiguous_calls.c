/* The calls on contiguous buffers, such as am_all_reduce. Each tries the fast path, and otherwise
 * runs as the general call on vectors. */
#include "allmesh/collectives.h"
#include "comm/fast_path.h"
#include "comm/run.h"

struct operands {
    am_kind kind;
    am_op op;
    const void *in;
    void *out;
    size_t count;
    am_dtype dtype;
    int root;
};

static void set_vector(am_tensor *tensor, const void *data, size_t count, size_t pieces,
                       am_dtype dtype)
{
    tensor->data = (void *)data;
    tensor->dtype = dtype;
    tensor->ndim = 1;
    if (__builtin_mul_overflow(count, pieces, &tensor->shape[0]))
        tensor->shape[0] = SIZE_MAX; /* which the call refuses */
}

__attribute__((noinline)) static am_status run(am_comm *comm, const struct operands *call,
                                               bool header_posted)
{
    AM__TRY(am__check_handle(comm));
    const struct am__traits *traits = am__traits_of(call->kind);
    size_t ranks = (size_t)comm->link.size;
    struct am__task task;
    am__task_init(&task);
    task.header_posted = header_posted;
    task.call = (am_call){.kind = call->kind, .op = call->op, .root = call->root};
    set_vector(&task.call.in, call->in, call->count, traits->scatters ? ranks : 1, call->dtype);
    set_vector(&task.call.out, call->out, call->count, traits->gathers ? ranks : 1, call->dtype);
    if (call->op == AM_SCALED_SUM)
        am__task_set_error(&task,
                           am__fail(AM_ERR_ARGUMENT, "scaled_sum needs a factor: use am_run"));
    return am__run(comm, &task);
}

AM__ALWAYS_INLINE am_status run_collective(am_comm *comm, struct operands given)
{
    struct am__small_call call = {given.kind, given.op,  given.root,  given.dtype,
                                  given.in,   given.out, given.count, .length = given.count};
    enum am__fast_outcome outcome = AM__NOT_BEGUN;
    if (AM__LIKELY(comm && comm->forks == am__forks && am__check_small(&call, &comm->link))) {
        call.signature =
            am__sign_small(&call, comm->link.size, 0, call.kind != AM_BARRIER, &given.count);
        outcome = am__fast_path(comm, &call, NULL, NULL);
    }
    if (outcome == AM__SUCCEEDED)
        return AM_OK;
    const struct operands copy = given; /* which keeps `given` in registers until here */
    return run(comm, &copy, outcome == AM__HEADER_POSTED);
}

AM__FLATTEN am_status am_all_reduce(am_comm *comm, const void *in, void *out, size_t count,
                                    am_dtype dtype, am_op op)
{
    return run_collective(comm, (struct operands){AM_ALL_REDUCE, op, in, out, count, dtype, 0});
}

AM__FLATTEN am_status am_reduce(am_comm *comm, const void *in, void *out, size_t count,
                                am_dtype dtype, am_op op, int root)
{
    return run_collective(comm, (struct operands){AM_REDUCE, op, in, out, count, dtype, root});
}

AM__FLATTEN am_status am_all_gather(am_comm *comm, const void *in, void *out, size_t count,
                                    am_dtype dtype)
{
    return run_collective(comm, (struct operands){AM_ALL_GATHER, 0, in, out, count, dtype, 0});
}

AM__FLATTEN am_status am_gather(am_comm *comm, const void *in, void *out, size_t count,
                                am_dtype dtype, int root)
{
    return run_collective(comm, (struct operands){AM_GATHER, 0, in, out, count, dtype, root});
}

AM__FLATTEN am_status am_reduce_scatter(am_comm *comm, const void *in, void *out, size_t count,
                                        am_dtype dtype, am_op op)
{
    return run_collective(comm, (struct operands){AM_REDUCE_SCATTER, op, in, out, count, dtype, 0});
}

AM__FLATTEN am_status am_scatter(am_comm *comm, const void *in, void *out, size_t count,
                                 am_dtype dtype, int root)
{
    return run_collective(comm, (struct operands){AM_SCATTER, 0, in, out, count, dtype, root});
}

AM__FLATTEN am_status am_all_to_all(am_comm *comm, const void *in, void *out, size_t count,
                                    am_dtype dtype)
{
    return run_collective(comm, (struct operands){AM_ALL_TO_ALL, 0, in, out, count, dtype, 0});
}

AM__FLATTEN am_status am_broadcast(am_comm *comm, void *data, size_t count, am_dtype dtype,
                                   int root)
{
    return run_collective(comm, (struct operands){AM_BROADCAST, 0, data, data, count, dtype, root});
}

am_status am_scan(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype, am_op op)
{
    return run(comm, &(struct operands){AM_SCAN, op, in, out, count, dtype, 0}, false);
}

am_status am_exclusive_scan(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                            am_op op)
{
    return run(comm, &(struct operands){AM_EXCLUSIVE_SCAN, op, in, out, count, dtype, 0}, false);
}

AM__FLATTEN am_status am_barrier(am_comm *comm)
{
    return run_collective(comm, (struct operands){.kind = AM_BARRIER});
}
