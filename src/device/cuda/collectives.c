#include "device/cuda/collectives.h"

#include "device/cuda/kernels.h"

_Static_assert((int)MOST_PARTS == (int)AM__MOST_DEVICE_RANKS, "a kernel takes every rank's part");

#define EACH_OTHER(rank, comm)                                        \
    for (int(rank) = ((comm)->config.rank + 1) % (comm)->config.size; \
         (rank) != (comm)->config.rank; (rank) = ((rank) + 1) % (comm)->config.size)

/* The bytes in a chunk of a range, from `at` on. */
static size_t bytes_at(const struct am__view_range *range, size_t at, size_t chunk)
{
    return at < range->length ? am__min(range->length - at, chunk) : 0;
}

/* NULL unless the range is contiguous. */
static char *place_at(const struct am__view_range *range, size_t at)
{
    return range->view.ndim || at >= range->length ? NULL : range->view.base + range->start + at;
}

static const char *copy(struct communicator *comm, const struct copy *args)
{
    if (!args->bytes)
        return NULL;
    comm->desc->kernels++;
    return cuda_error("launching a copy", launch_copy(args, comm->blocks, comm->stream));
}

/* Does nothing if the bytes are in their place. */
static const char *unpack(struct communicator *comm, const struct am__view_range *to, size_t at,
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
    return copy(comm, &(struct copy){{.base = send_slot(comm, rank)},
                                     range->view,
                                     0,
                                     range->start + cursor->at,
                                     io->send_bytes});
}

static void prepare_receives(const struct cursor *cursor)
{
    EACH_OTHER (rank, cursor->comm) {
        const struct am__view_range *range = &cursor->desc->incoming[rank];
        char *place = place_at(range, cursor->at);
        cursor->comm->io[rank].receive_bytes = bytes_at(range, cursor->at, cursor->chunk);
        cursor->comm->io[rank].receive_buffer =
            place ? place : slot_of(cursor->comm, RECEIVE_BUFFER, rank);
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

static const char *combine(struct communicator *comm, char *result, size_t bytes,
                           cudaStream_t stream)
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
    return cuda_error("launching a reduction", launch_reduction(&args, comm->blocks, stream));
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

static size_t own_bytes(const struct cursor *cursor)
{
    return bytes_at(&cursor->desc->outgoing[cursor->comm->config.rank], cursor->at, cursor->chunk);
}

static const char *scatter_shares(const struct cursor *cursor, unsigned buffer, bool *more)
{
    struct communicator *comm = cursor->comm;
    for (int rank = 0; rank < comm->config.size; rank++) {
        TRY(prepare_send(cursor, rank, rank != comm->config.rank && !comm->sends_in_place));
        comm->io[rank].receive_bytes = own_bytes(cursor);
        comm->io[rank].receive_buffer = slot_of(comm, buffer, rank);
    }
    return exchange(comm, false, more);
}

/* The inputs arrive side by side, as an all-gather leaves them. */
static const char *gather_inputs(const struct cursor *cursor, bool *more)
{
    struct communicator *comm = cursor->comm;
    struct peer_io *own = &comm->io[comm->config.rank];
    bool is_read_while_written = comm->shares_memory && cursor->desc->in_place;
    TRY(prepare_send(cursor, comm->config.rank, !comm->sends_in_place || is_read_while_written));
    for (int rank = 0; rank < comm->config.size; rank++)
        comm->io[rank] = (struct peer_io){own->send_buffer, own->send_bytes, own->send_bytes,
                                          .receive_buffer = slot_of(comm, RECEIVE_BUFFER, 0) +
                                                            (size_t)rank * own->send_bytes};
    return exchange(comm, true, more);
}

static const char *reduce_chunk(const struct cursor *cursor, bool *more)
{
    struct communicator *comm = cursor->comm;
    const struct am__op_desc *desc = cursor->desc;
    TRY(desc->one_shot ? gather_inputs(cursor, more)
                       : scatter_shares(cursor, RECEIVE_BUFFER, more));

    const struct am__view_range *kept = &desc->incoming[comm->config.rank];
    bool two_shot = desc->kind != AM_REDUCE_SCATTER && !desc->one_shot;
    size_t kept_bytes = bytes_at(kept, cursor->at, cursor->chunk),
           bytes = two_shot ? own_bytes(cursor) : kept_bytes;
    char *result = place_at(kept, cursor->at);
    if (!result || (two_shot && !comm->sends_in_place))
        result = send_slot(comm, comm->config.rank);
    TRY(combine(comm, result, bytes, comm->stream));
    TRY(unpack(comm, kept, cursor->at, result, kept_bytes));
    return two_shot ? all_gather_result(cursor, result, bytes, more) : NULL;
}

static bool has_more(const struct cursor *cursor)
{
    for (int rank = 0; rank < cursor->comm->config.size; rank++)
        if (bytes_at(&cursor->desc->outgoing[rank], cursor->at + cursor->chunk, 1) ||
            bytes_at(&cursor->desc->incoming[rank], cursor->at + cursor->chunk, 1))
            return true;
    return false;
}

/* A second stream reduces each chunk while the one before is gathered and the next is scattered.
 * Nothing is packed, so shares can arrive in the two send buffers in turn. */
static const char *reduce_in_pipeline(struct cursor cursor)
{
    struct communicator *comm = cursor.comm;
    const struct am__view_range *kept = &cursor.desc->incoming[comm->config.rank];
    cudaStream_t reducing = comm->streams[REDUCING_STREAM];
    struct cursor previous = cursor;
    for (unsigned turn = 0, scatters = true, gathers = false; scatters || gathers; turn++) {
        if (scatters)
            TRY(scatter_shares(&cursor, turn % 2, &(bool){false}));
        if (gathers)
            TRY(CUDA(cudaStreamWaitEvent, comm->stream, comm->events[REDUCED], 0));
        if (scatters) {
            TRY(CUDA(cudaEventRecord, comm->events[RECEIVED], comm->stream));
            TRY(CUDA(cudaStreamWaitEvent, reducing, comm->events[RECEIVED], 0));
            TRY(combine(comm, place_at(kept, cursor.at), own_bytes(&cursor), reducing));
            TRY(CUDA(cudaEventRecord, comm->events[REDUCED], reducing));
        }
        if (gathers && cursor.desc->kind == AM_ALL_REDUCE)
            TRY(all_gather_result(&previous, place_at(kept, previous.at), own_bytes(&previous),
                                  &(bool){false}));
        gathers = scatters;
        scatters = has_more(&cursor);
        previous = cursor;
        cursor.at += cursor.chunk;
    }
    return NULL;
}

const char *enqueue_collective(struct communicator *comm)
{
    struct am__op_desc *desc = comm->desc;
    bool done = false,
         is_direct = desc->contiguous && comm->sends_in_place && comm->config.size > 1;
    /* One rank's result is its input, bit for bit. */
    bool reduces = desc->op && (comm->config.size > 1 || desc->op == AM_SCALED_SUM);
    desc->algorithm = comm->config.size == 1                       ? "local"
                      : desc->one_shot                             ? "one-shot"
                      : reduces && desc->kind != AM_REDUCE_SCATTER ? "two-shot"
                                                                   : "direct";
    if (is_direct && comm->transport->enqueue_whole)
        TRY(comm->transport->enqueue_whole(comm, &done));
    if (done)
        return NULL;

    struct cursor cursor = {comm, desc, 0, comm->slot};
    bool has_shares = reduces && !desc->one_shot && desc->kind != AM_REDUCE;
    /* If no rank needs its scratch, nothing bounds a chunk. */
    if (is_direct && !comm->config.chunk && (!reduces || (has_shares && comm->shares_memory)))
        cursor.chunk = PTRDIFF_MAX;
    if (is_direct && has_shares && !comm->shares_memory && has_more(&cursor))
        return reduce_in_pipeline(cursor);
    for (bool more = true; more; cursor.at += cursor.chunk) {
        more = has_more(&cursor);
        TRY(reduces ? reduce_chunk(&cursor, &more) : move_chunk(&cursor, &more));
    }
    const struct am__view_range *from = &desc->outgoing[comm->config.rank],
                                *to = &desc->incoming[comm->config.rank];
    if (!reduces && !desc->in_place)
        TRY(copy(comm,
                 &(struct copy){to->view, from->view, 0, 0, am__min(from->length, to->length)}));
    return comm->transport->release ? comm->transport->release(comm) : NULL;
}
