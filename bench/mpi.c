/* MPI as a backend of the measuring loop. It takes the arguments of `allmesh bench`, and is
 * started by mpirun. MPI's default handler ends the job on any error. */
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "measure/measure.h"

/* Tables, filled once, keep the translation out of the measured time. */
static MPI_Datatype types[AM_BOOL + 1];
static MPI_Op ops[AM_MAXIMUM + 1];

static void fill_tables(void)
{
    types[AM_F32] = MPI_FLOAT;
    types[AM_F64] = MPI_DOUBLE;
    types[AM_I8] = MPI_INT8_T;
    types[AM_I16] = MPI_INT16_T;
    types[AM_I32] = MPI_INT32_T;
    types[AM_I64] = MPI_INT64_T;
    types[AM_U8] = MPI_UINT8_T;
    types[AM_U16] = MPI_UINT16_T;
    types[AM_U32] = MPI_UINT32_T;
    types[AM_U64] = MPI_UINT64_T;
    ops[AM_SUM] = MPI_SUM;
    ops[AM_PROD] = MPI_PROD;
    ops[AM_MIN] = ops[AM_MINIMUM] = MPI_MIN;
    ops[AM_MAX] = ops[AM_MAXIMUM] = MPI_MAX;
    ops[AM_AND] = MPI_BAND;
    ops[AM_OR] = MPI_BOR;
    ops[AM_XOR] = MPI_BXOR;
}

static void check_options(const struct bench_options *options)
{
    if (options->ranks || options->alloc || options->chunk || options->algorithm || options->sweep)
        die(EXIT_USAGE,
            "-n, --threads, --alloc, --chunk, --algorithm and --sweep are for allmesh alone");
    if (options->via || options->progress_thread)
        die(EXIT_USAGE, "--via and --progress-thread are for allmesh alone");
    if (options->in_place && options->collective->kind != AM_ALL_REDUCE)
        die(EXIT_USAGE, "--in-place is for all_reduce alone here");
    if (!types[options->dtype])
        die(EXIT_USAGE, "%s is not measured on MPI", am_dtype_name(options->dtype));
    if (options->op && !ops[options->op])
        die(EXIT_USAGE, "MPI has no operation %s", am_op_name(options->op));
    for (int i = 0; i < options->sizes.count; i++)
        if (options->sizes.bytes[i] > INT_MAX * am_dtype_size(options->dtype))
            die(EXIT_USAGE, "%zu bytes are too many for MPI's int counts", options->sizes.bytes[i]);
}

/* Gathers whole pieces, then unpacks their rows into place. The input is dense, so packing it costs
 * nothing, and the staging buffer is kept from call to call. */
static int gather_columns(const struct call *call, MPI_Datatype type)
{
    static char *staged;
    static size_t room;
    int ranks, count = (int)call->count;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t width = am_dtype_size(call->dtype), piece = call->count * width;
    size_t run = call->columns * width, whole = (size_t)ranks * piece;
    if (whole > room) {
        release_private(NULL, staged);
        staged = allocate_private(NULL, room = whole);
    }
    int status = MPI_Allgather(call->in, count, type, staged, count, type, MPI_COMM_WORLD);
    char *out = call->out;
    for (size_t row = 0; row < piece; row += run)
        for (size_t at = row; at < whole; at += piece, out += run)
            memcpy(out, staged + at, run);
    return status;
}

static int run_on_world(const struct call *call)
{
    void *in = call->in, *out = call->out;
    int count = (int)call->count;
    MPI_Datatype type = types[call->dtype];
    MPI_Op op = ops[call->op];
    switch (call->kind) {
    case AM_ALL_REDUCE:
        return MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, count, type, op, MPI_COMM_WORLD);
    case AM_REDUCE:
        return MPI_Reduce(in, out, count, type, op, ROOT, MPI_COMM_WORLD);
    case AM_ALL_GATHER:
        if (call->columns)
            return gather_columns(call, type);
        return MPI_Allgather(in, count, type, out, count, type, MPI_COMM_WORLD);
    case AM_GATHER:
        return MPI_Gather(in, count, type, out, count, type, ROOT, MPI_COMM_WORLD);
    case AM_REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(in, out, count, type, op, MPI_COMM_WORLD);
    case AM_SCATTER:
        return MPI_Scatter(in, count, type, out, count, type, ROOT, MPI_COMM_WORLD);
    case AM_ALL_TO_ALL:
        return MPI_Alltoall(in, count, type, out, count, type, MPI_COMM_WORLD);
    case AM_BROADCAST:
        return MPI_Bcast(out, count, type, ROOT, MPI_COMM_WORLD);
    case AM_SEND:
        return MPI_Send(in, count, type, call->peer, 0, MPI_COMM_WORLD);
    case AM_RECV:
        return MPI_Recv(out, count, type, call->peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    default:
        return MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void run_call(void *context, const struct call *call)
{
    (void)context;
    run_on_world(call);
}

static void send_and_receive(void *context, const struct call *call)
{
    (void)context;
    MPI_Request requests[2 * MOST_POSTED];
    MPI_Datatype type = types[call->dtype];
    int count = (int)call->count;
    size_t bytes = call->count * am_dtype_size(call->dtype);
    for (int i = 0; i < call->posted; i++)
        MPI_Irecv((char *)call->out + i * bytes, count, type, call->peer, 0, MPI_COMM_WORLD,
                  &requests[i]);
    for (int i = 0; i < call->posted; i++)
        MPI_Isend((char *)call->in + i * bytes, count, type, call->peer, 0, MPI_COMM_WORLD,
                  &requests[call->posted + i]);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it ignores the count */
    MPI_Waitall(2 * call->posted, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    struct bench_options options = parse_bench_options(argc, argv);
    struct backend backend = {.name = "MPI",
                              .run = run_call,
                              .send_and_receive = send_and_receive,
                              .allocate = allocate_private,
                              .release = release_private};
    fill_tables();
    check_options(&options);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &backend.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &backend.ranks);
    measure(&options, &backend);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
