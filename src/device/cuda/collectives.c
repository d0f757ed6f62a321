/* Every collective as steps that each exchange a bounded chunk, over either transport. `at` is
 * where the chunk begins in each of the op's ranges.
 *
 * Contiguous data is sent from and received in the program's own buffers if the transport
 * allows; the rest is packed into the communicator's scratch. Ranks need not agree on that, as
 * chunks are cut by the elements' order. A rank that reduces reads every rank's unrounded input,
 * as on the CPU. */
#include "device/cuda/communicator.h"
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

static const char *prepare_send(struct communicator *comm, size_t at, int rank, bool copies)
{
    const struct am__view_range *range = &comm->desc->outgoing[rank];
    struct peer_io *io = &comm->io[rank];
    io->send_bytes = bytes_at(range, at, comm->chunk);
    io->send_buffer = place_at(range, at);
    if (io->send_buffer && !copies)
        return NULL;
    io->send_buffer = send_slot(comm, rank);
    struct am__view slot = {.base = send_slot(comm, rank)};
    return copy(comm, &(struct copy){slot, range->view, 0, range->start + at, io->send_bytes});
}

static const char *exchange(struct communicator *comm, bool same_for_all)
{
    if (comm->config.size == 1)
        return NULL;
    TRY(comm->transport->exchange(comm, same_for_all));
    comm->steps++;
    comm->desc->steps++;
    return NULL;
}

/* Once the sends are prepared. What arrives goes to its place in the output. */
static const char *exchange_to_output(struct communicator *comm, size_t at, bool same_for_all)
{
    const struct am__view_range *ranges = comm->desc->incoming;
    EACH_OTHER (rank, comm) {
        char *place = place_at(&ranges[rank], at);
        comm->io[rank].receive_bytes = bytes_at(&ranges[rank], at, comm->chunk);
        comm->io[rank].receive_buffer = place ? place : slot_of(comm, RECEIVE_BUFFER, rank);
    }
    TRY(exchange(comm, same_for_all));
    EACH_OTHER (rank, comm)
        TRY(unpack(comm, &ranges[rank], at, comm->io[rank].received, comm->io[rank].receive_bytes));
    return NULL;
}

static const char *move_chunk(struct communicator *comm, size_t at)
{
    am_kind kind = comm->desc->kind;
    bool same_for_all = kind == AM_ALL_GATHER || kind == AM_BROADCAST;
    /* In place, an all-to-all overwrites what it sends. */
    bool copies = !comm->sends_in_place || (kind == AM_ALL_TO_ALL && comm->desc->in_place);
    int first = (comm->config.rank + 1) % comm->config.size;
    EACH_OTHER (rank, comm) {
        if (same_for_all && rank != first)
            comm->io[rank] = comm->io[first];
        else
            TRY(prepare_send(comm, at, rank, copies));
    }
    return exchange_to_output(comm, at, same_for_all);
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

static const char *all_gather_result(struct communicator *comm, size_t at, const char *result,
                                     size_t bytes)
{
    const struct am__op_desc *desc = comm->desc;
    EACH_OTHER (rank, comm) {
        comm->io[rank].send_buffer = result;
        comm->io[rank].send_bytes = desc->kind == AM_ALL_REDUCE || rank == desc->root ? bytes : 0;
    }
    return exchange_to_output(comm, at, desc->kind == AM_ALL_REDUCE);
}

static size_t own_bytes(struct communicator *comm, size_t at)
{
    return bytes_at(&comm->desc->outgoing[comm->config.rank], at, comm->chunk);
}

static const char *scatter_shares(struct communicator *comm, size_t at, unsigned buffer)
{
    for (int rank = 0; rank < comm->config.size; rank++) {
        TRY(prepare_send(comm, at, rank, rank != comm->config.rank && !comm->sends_in_place));
        comm->io[rank].receive_bytes = own_bytes(comm, at);
        comm->io[rank].receive_buffer = slot_of(comm, buffer, rank);
    }
    return exchange(comm, false);
}

/* The inputs arrive side by side, as an all-gather leaves them. */
static const char *gather_inputs(struct communicator *comm, size_t at)
{
    struct peer_io *own = &comm->io[comm->config.rank];
    bool is_read_while_written = comm->shares_memory && comm->desc->in_place;
    TRY(prepare_send(comm, at, comm->config.rank, !comm->sends_in_place || is_read_while_written));
    for (int rank = 0; rank < comm->config.size; rank++)
        comm->io[rank] = (struct peer_io){own->send_buffer, own->send_bytes, own->send_bytes,
                                          .receive_buffer = slot_of(comm, RECEIVE_BUFFER, 0) +
                                                            (size_t)rank * own->send_bytes};
    return exchange(comm, true);
}

static const char *reduce_chunk(struct communicator *comm, size_t at)
{
    const struct am__op_desc *desc = comm->desc;
    TRY(desc->one_shot ? gather_inputs(comm, at) : scatter_shares(comm, at, RECEIVE_BUFFER));

    const struct am__view_range *kept = &desc->incoming[comm->config.rank];
    bool two_shot = desc->kind != AM_REDUCE_SCATTER && !desc->one_shot;
    size_t kept_bytes = bytes_at(kept, at, comm->chunk),
           bytes = two_shot ? own_bytes(comm, at) : kept_bytes;
    char *result = place_at(kept, at);
    if (!result || (two_shot && !comm->sends_in_place))
        result = send_slot(comm, comm->config.rank);
    TRY(combine(comm, result, bytes, comm->stream));
    TRY(unpack(comm, kept, at, result, kept_bytes));
    return two_shot ? all_gather_result(comm, at, result, bytes) : NULL;
}

static bool has_more(struct communicator *comm, size_t at)
{
    for (int rank = 0; rank < comm->config.size; rank++)
        if (bytes_at(&comm->desc->outgoing[rank], at + comm->chunk, 1) ||
            bytes_at(&comm->desc->incoming[rank], at + comm->chunk, 1))
            return true;
    return false;
}

/* Orders a stream after the work that another has now. */
static const char *follow(struct communicator *comm, cudaStream_t stream, cudaStream_t other)
{
    TRY(CUDA(cudaEventRecord, comm->events[PIPELINE], other));
    return CUDA(cudaStreamWaitEvent, stream, comm->events[PIPELINE], 0);
}

/* A second stream reduces each chunk while the one before is gathered and the next is scattered.
 * Nothing is packed, so shares can arrive in the two send buffers in turn. */
static const char *reduce_in_pipeline(struct communicator *comm)
{
    const struct am__view_range *kept = &comm->desc->incoming[comm->config.rank];
    cudaStream_t reducing = comm->streams[REDUCING_STREAM];
    size_t at = 0;
    for (unsigned turn = 0, scatters = true, gathers = false; scatters || gathers; turn++) {
        size_t previous = at - comm->chunk;
        if (scatters)
            TRY(scatter_shares(comm, at, turn % 2));
        if (gathers)
            TRY(follow(comm, comm->stream, reducing));
        if (scatters) {
            TRY(follow(comm, reducing, comm->stream));
            TRY(combine(comm, place_at(kept, at), own_bytes(comm, at), reducing));
        }
        if (gathers && comm->desc->kind == AM_ALL_REDUCE)
            TRY(all_gather_result(comm, previous, place_at(kept, previous),
                                  own_bytes(comm, previous)));
        gathers = scatters;
        scatters = has_more(comm, at);
        at += comm->chunk;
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

    bool has_shares = reduces && !desc->one_shot && desc->kind != AM_REDUCE;
    /* If no rank needs its scratch, nothing bounds a chunk. */
    bool is_whole = is_direct && (!reduces || (has_shares && comm->shares_memory));
    comm->chunk = is_whole && !comm->config.chunk ? PTRDIFF_MAX : comm->slot;
    if (is_direct && has_shares && !comm->shares_memory && has_more(comm, 0)) {
        const char *why = reduce_in_pipeline(comm);
        if (why) /* the output must not change once the op's stream has finished */
            follow(comm, comm->stream, comm->streams[REDUCING_STREAM]);
        return why;
    }
    for (size_t at = 0; at == 0 || comm->more; at += comm->chunk) {
        comm->more = has_more(comm, at);
        TRY(reduces ? reduce_chunk(comm, at) : move_chunk(comm, at));
    }
    const struct am__view_range *from = &desc->outgoing[comm->config.rank],
                                *to = &desc->incoming[comm->config.rank];
    if (!reduces && !desc->in_place)
        TRY(copy(comm,
                 &(struct copy){to->view, from->view, 0, 0, am__min(from->length, to->length)}));
    return comm->transport->release ? comm->transport->release(comm) : NULL;
}
