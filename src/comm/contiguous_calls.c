/* The calls on contiguous buffers, such as am_all_reduce. Each tries the fast path, and otherwise
 * runs as the general call on vectors. */
#include "allmesh/collectives.h"
#include "comm/fast_path.h"
#include "comm/run.h"
#include "comm/team_fast_path.h"
#include "reduce/reduce.h"

static void set_vector(am_tensor *tensor, const void *data, size_t count, size_t pieces,
                       am_dtype dtype)
{
    tensor->data = (void *)data;
    tensor->dtype = dtype;
    tensor->ndim = 1;
    if (__builtin_mul_overflow(count, pieces, &tensor->shape[0]))
        tensor->shape[0] = SIZE_MAX; /* which the call refuses */
}

__attribute__((noinline)) static am_status run(am_comm *comm, const struct am__operands *call,
                                               bool header_posted)
{
    AM__TRY(am__check_handle(comm));
    if (comm->has_team_fast_path && am__team_fast_path(comm, call, &header_posted))
        return AM_OK;
    const struct am__traits *traits = am__traits_of(call->kind);
    size_t ranks = (size_t)comm->link.size;
    struct am__task task;
    am__task_init(&task);
    task.header_posted = header_posted;
    task.call = (am_call){.kind = call->kind,
                          .op = call->op,
                          .root = call->where,
                          .peer = call->where,
                          .tag = call->tag};
    set_vector(&task.call.in, call->in, call->count, traits->scatters ? ranks : 1, call->dtype);
    set_vector(&task.call.out, call->out, call->count, traits->gathers ? ranks : 1, call->dtype);
    if (call->op == AM_SCALED_SUM)
        am__task_set_error(&task,
                           am__fail(AM_ERR_ARGUMENT, "scaled_sum needs a factor: use am_run"));
    return am__run(comm, &task);
}

AM__ALWAYS_INLINE void reduce_inputs(am_comm *comm, const void *own, void *out, size_t count,
                                     am_dtype dtype, am_op op)
{
    comm->engine.call.reducer.inputs[comm->link.rank] = own;
    am__reduce(&(struct am__reduction){dtype, op, comm->link.size, NULL},
               comm->engine.call.reducer.inputs, out, count);
}

AM__ALWAYS_INLINE void gather_inputs(am_comm *comm, const char *own, char *out, size_t piece)
{
    char *own_place = out + (size_t)comm->link.rank * piece;
    if (own != own_place)
        memcpy(own_place, own, piece);
    AM__EACH_PEER (peer, &comm->link)
        memcpy(out + (size_t)peer * piece, comm->engine.call.reducer.inputs[peer], piece);
}

AM__ALWAYS_INLINE am_status finish_even(am_comm *comm, const char *name, size_t piece, size_t rows)
{
    size_t bytes = piece * (size_t)(comm->link.size - 1);
    return am__fast_finish(comm, name, bytes, bytes, rows);
}

am_status am_all_reduce(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                        am_op op)
{
    size_t bytes = count * am__width(dtype);
    bool fast = am__fits_fast_path(comm, count, dtype, 1) && am__reduces_plainly(dtype, op) &&
                am__are_disjoint_or_in_place(in, bytes, out, bytes, 0);
    if (fast) {
        uint64_t signature = am__sign_contiguous(AM_ALL_REDUCE, op, 0, dtype, count);
        am__fast_post(comm, signature, in, bytes);
        if (am__fast_exchange(comm, signature, 0, bytes)) {
            reduce_inputs(comm, in, out, count, dtype, op);
            return finish_even(comm, "all_reduce", bytes, AM__NO_EXCHANGE);
        }
    }
    return run(comm, &(struct am__operands){AM_ALL_REDUCE, op, in, out, count, dtype, 0, 0}, fast);
}

am_status am_reduce_scatter(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                            am_op op)
{
    size_t ranks = (size_t)am_size(comm), piece = count * am__width(dtype);
    size_t own = (size_t)am_rank(comm) * piece;
    bool fast = am__fits_fast_path(comm, count, dtype, ranks) && am__reduces_plainly(dtype, op) &&
                am__are_disjoint_or_in_place(out, piece, in, ranks * piece, own);
    if (fast) {
        uint64_t signature = am__sign_contiguous(AM_REDUCE_SCATTER, op, 0, dtype, ranks * count);
        am__fast_post(comm, signature, in, ranks * piece);
        if (am__fast_exchange(comm, signature, own, piece)) {
            reduce_inputs(comm, (const char *)in + own, out, count, dtype, op);
            return finish_even(comm, "reduce_scatter", piece, AM__NO_EXCHANGE);
        }
    }
    return run(comm, &(struct am__operands){AM_REDUCE_SCATTER, op, in, out, count, dtype, 0, 0},
               fast);
}

am_status am_all_gather(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype)
{
    size_t ranks = (size_t)am_size(comm), piece = count * am__width(dtype);
    bool fast =
        am__fits_fast_path(comm, count, dtype, 1) &&
        am__are_disjoint_or_in_place(in, piece, out, ranks * piece, (size_t)am_rank(comm) * piece);
    if (fast) {
        uint64_t signature = am__sign_contiguous(AM_ALL_GATHER, 0, 0, dtype, ranks * count);
        am__fast_post(comm, signature, in, piece);
        if (am__fast_exchange(comm, signature, 0, piece)) {
            gather_inputs(comm, in, out, piece);
            return finish_even(comm, "all_gather", piece, AM__NO_EXCHANGE);
        }
    }
    return run(comm, &(struct am__operands){AM_ALL_GATHER, 0, in, out, count, dtype, 0, 0}, fast);
}

am_status am_all_to_all(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype)
{
    size_t ranks = (size_t)am_size(comm), piece = count * am__width(dtype);
    size_t own = (size_t)am_rank(comm) * piece;
    bool fast = am__fits_fast_path(comm, count, dtype, ranks) &&
                am__are_disjoint_or_in_place(in, ranks * piece, out, ranks * piece, 0);
    if (fast) {
        uint64_t signature = am__sign_contiguous(AM_ALL_TO_ALL, 0, 0, dtype, ranks * count);
        am__fast_post(comm, signature, in, ranks * piece);
        if (am__fast_exchange(comm, signature, own, piece)) {
            gather_inputs(comm, (const char *)in + own, out, piece);
            return finish_even(comm, "all_to_all", piece, count);
        }
    }
    return run(comm, &(struct am__operands){AM_ALL_TO_ALL, 0, in, out, count, dtype, 0, 0}, fast);
}

am_status am_broadcast(am_comm *comm, void *data, size_t count, am_dtype dtype, int root)
{
    bool fast =
        am__fits_fast_path(comm, count, dtype, 1) && data && root >= 0 && root < comm->link.size;
    if (fast) {
        size_t bytes = count * am__width(dtype), peers = (size_t)comm->link.size - 1;
        bool is_root = comm->link.rank == root;
        uint64_t signature = am__sign_contiguous(AM_BROADCAST, 0, root, dtype, count);
        am__fast_post(comm, signature, data, is_root ? bytes : 0);
        if (am__fast_exchange(comm, signature, 0, bytes)) {
            if (is_root)
                return am__fast_finish(comm, "broadcast", peers * bytes, 0, AM__NO_EXCHANGE);
            memcpy(data, comm->engine.call.reducer.inputs[root], bytes);
            return am__fast_finish(comm, "broadcast", 0, bytes, AM__NO_EXCHANGE);
        }
    }
    return run(comm, &(struct am__operands){AM_BROADCAST, 0, data, data, count, dtype, root, 0},
               fast);
}

am_status am_barrier(am_comm *comm)
{
    bool fast = am__fits_fast_path(comm, 0, AM_U8, 1);
    if (fast) {
        uint64_t signature = am__sign_barrier();
        am__fast_post(comm, signature, NULL, 0);
        if (am__fast_exchange(comm, signature, 0, 0))
            return am__fast_finish(comm, "barrier", 0, 0, AM__NO_EXCHANGE);
    }
    return run(comm, &(struct am__operands){.kind = AM_BARRIER}, fast);
}

am_status am_reduce(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                    am_op op, int root)
{
    return run(comm, &(struct am__operands){AM_REDUCE, op, in, out, count, dtype, root, 0}, false);
}

am_status am_gather(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                    int root)
{
    return run(comm, &(struct am__operands){AM_GATHER, 0, in, out, count, dtype, root, 0}, false);
}

am_status am_scatter(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                     int root)
{
    return run(comm, &(struct am__operands){AM_SCATTER, 0, in, out, count, dtype, root, 0}, false);
}
