#include "device/cuda/collectives.h"

#include "device/cuda/kernels.h"

_Static_assert((int)MOST_PARTS == (int)AM__MOST_DEVICE_RANKS, "a kernel takes every rank's part");

#define EACH_OTHER(rank, comm)                                        \
    for (int(rank) = ((comm)->config.rank + 1) % (comm)->config.size; \
         (rank) != (comm)->config.rank; (rank) = ((rank) + 1) % (comm)->config.size)

static const char *copy(struct communicator *comm, const struct copy *args)
{
    if (!args->bytes)
        return NULL;
    comm->desc->kernels++;
    comm->untracked++;
    return cuda_error("launching a copy", launch_copy(args, comm->blocks, comm->stream));
}

const char *pack(struct communicator *comm, char *to, const struct am__view_range *from, size_t at,
                 size_t bytes)
{
    return copy(comm, &(struct copy){{.base = to}, from->view, 0, from->start + at, bytes});
}

const char *unpack(struct communicator *comm, const struct am__view_range *to, size_t at,
                   const char *from, size_t bytes)
{
    if (from == place_at(to, at))
        return NULL;
    return copy(comm, &(struct copy){to->view, {.base = (char *)from}, to->start + at, 0, bytes});
}

struct cursor {
    struct communicator *comm;
    const struct am__op_desc *desc;
    size_t at, chunk;
};

static const char *prepare_send(const struct cursor *cursor, int rank, bool copies)
{
    struct communicator *comm = cursor->comm;
    const struct am__view_range *range = &cursor->desc->outgoing[rank];
    struct peer_io *io = &comm->io[rank];
    io->send_bytes = bytes_at(range, cursor->at, cursor->chunk);
    io->send_buffer = place_at(range, cursor->at);
    if (io->send_buffer && !copies)
        return NULL;
    io->send_buffer = send_slot(comm, rank);
    return pack(comm, send_slot(comm, rank), range, cursor->at, io->send_bytes);
}

static void prepare_receives(const struct cursor *cursor)
{
    EACH_OTHER (rank, cursor->comm) {
        const struct am__view_range *range = &cursor->desc->incoming[rank];
        char *place = place_at(range, cursor->at);
        cursor->comm->io[rank].receive_bytes = bytes_at(range, cursor->at, cursor->chunk);
        cursor->comm->io[rank].receive_buffer = place ? place : receive_slot(cursor->comm, rank);
    }
}

static const char *unpack_received(const struct cursor *cursor)
{
    EACH_OTHER (rank, cursor->comm) {
        const struct peer_io *io = &cursor->comm->io[rank];
        TRY(unpack(cursor->comm, &cursor->desc->incoming[rank], cursor->at, io->received,
                   io->receive_bytes));
    }
    return NULL;
}

static const char *exchange(struct communicator *comm, bool same_for_all, bool *more)
{
    if (comm->config.size == 1)
        return NULL;
    TRY(comm->transport->exchange(comm, same_for_all, more));
    comm->steps++;
    comm->desc->steps++;
    return NULL;
}

static const char *move_chunk(const struct cursor *cursor, bool *more)
{
    struct communicator *comm = cursor->comm;
    am_kind kind = cursor->desc->kind;
    bool same_for_all = kind == AM_ALL_GATHER || kind == AM_BROADCAST;
    /* In place, an all-to-all overwrites what it sends. */
    bool copies = !comm->sends_in_place || (kind == AM_ALL_TO_ALL && cursor->desc->in_place);
    int first = (comm->config.rank + 1) % comm->config.size;
    EACH_OTHER (rank, comm) {
        if (same_for_all && rank != first)
            comm->io[rank] = comm->io[first];
        else
            TRY(prepare_send(cursor, rank, copies));
    }
    prepare_receives(cursor);
    TRY(exchange(comm, same_for_all, more));
    return unpack_received(cursor);
}

static const char *combine(struct communicator *comm, char *result, size_t bytes)
{
    const struct am__op_desc *desc = comm->desc;
    if (!bytes)
        return NULL;
    struct reduction args = {result, bytes, desc->dtype, desc->op, comm->config.size, {0}, {0}};
    for (int rank = 0; rank < args.parts; rank++) {
        args.inputs[rank] =
            rank == comm->config.rank ? comm->io[rank].send_buffer : comm->io[rank].received;
        args.factors[rank] = desc->factors[rank];
    }
    comm->desc->kernels++;
    return cuda_error("launching a reduction", launch_reduction(&args, comm->blocks, comm->stream));
}

static const char *all_gather_result(const struct cursor *cursor, const char *result, size_t bytes,
                                     bool *more)
{
    const struct am__op_desc *desc = cursor->desc;
    EACH_OTHER (rank, cursor->comm) {
        cursor->comm->io[rank].send_buffer = result;
        cursor->comm->io[rank].send_bytes =
            desc->kind == AM_ALL_REDUCE || rank == desc->root ? bytes : 0;
    }
    prepare_receives(cursor);
    TRY(exchange(cursor->comm, desc->kind == AM_ALL_REDUCE, more));
    return unpack_received(cursor);
}

static const char *reduce_chunk(const struct cursor *cursor, bool *more)
{
    struct communicator *comm = cursor->comm;
    const struct am__op_desc *desc = cursor->desc;
    int own = comm->config.rank;
    size_t bytes = bytes_at(&desc->outgoing[own], cursor->at, cursor->chunk);
    for (int rank = 0; rank < comm->config.size; rank++) {
        TRY(prepare_send(cursor, rank, rank != own && !comm->sends_in_place));
        comm->io[rank].receive_bytes = bytes;
        comm->io[rank].receive_buffer = receive_slot(comm, rank);
    }
    TRY(exchange(comm, false, more));

    const struct am__view_range *kept = &desc->incoming[own];
    bool two_shot = desc->kind != AM_REDUCE_SCATTER;
    char *result = place_at(kept, cursor->at);
    if (!result || (two_shot && !comm->sends_in_place))
        result = send_slot(comm, own);
    TRY(combine(comm, result, bytes));
    TRY(unpack(comm, kept, cursor->at, result, bytes_at(kept, cursor->at, cursor->chunk)));
    return two_shot ? all_gather_result(cursor, result, bytes, more) : NULL;
}

/* If no rank needs its scratch, nothing bounds a chunk. */
static const char *choose_chunk(struct cursor *cursor)
{
    struct communicator *comm = cursor->comm;
    const struct am__op_desc *desc = cursor->desc;
    bool whole = comm->shares_memory && !comm->config.chunk && desc->kind != AM_REDUCE &&
                 !(desc->kind == AM_ALL_TO_ALL && desc->in_place);
    for (int rank = 0; rank < comm->config.size; rank++)
        whole &= !desc->outgoing[rank].view.ndim && !desc->incoming[rank].view.ndim;
    if (comm->shares_memory)
        TRY(host_all_true(comm, &whole));
    cursor->chunk = whole ? PTRDIFF_MAX : comm->slot;
    return NULL;
}

static bool has_more(const struct cursor *cursor)
{
    for (int rank = 0; rank < cursor->comm->config.size; rank++)
        if (bytes_at(&cursor->desc->outgoing[rank], cursor->at + cursor->chunk, 1) ||
            bytes_at(&cursor->desc->incoming[rank], cursor->at + cursor->chunk, 1))
            return true;
    return false;
}

const char *enqueue_collective(struct communicator *comm, struct am__op_desc *desc)
{
    struct cursor cursor = {comm, desc, 0, 0};
    /* One rank's result is its input, bit for bit. */
    bool reduces = desc->op && (comm->config.size > 1 || desc->op == AM_SCALED_SUM);
    desc->algorithm = comm->config.size == 1                       ? "local"
                      : reduces && desc->kind != AM_REDUCE_SCATTER ? "two-shot"
                                                                   : "direct";
    TRY(choose_chunk(&cursor));
    for (bool more = true; more; cursor.at += cursor.chunk) {
        more = has_more(&cursor);
        TRY(throttle(comm, 4));
        TRY(reduces ? reduce_chunk(&cursor, &more) : move_chunk(&cursor, &more));
    }
    const struct am__view_range *from = &desc->outgoing[comm->config.rank],
                                *to = &desc->incoming[comm->config.rank];
    if (!reduces && !desc->in_place)
        TRY(copy(comm,
                 &(struct copy){to->view, from->view, 0, 0, am__min(from->length, to->length)}));
    return comm->transport->release ? comm->transport->release(comm) : NULL;
}
