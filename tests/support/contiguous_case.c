#include "support/contiguous_case.h"

#include <inttypes.h>
#include <stdlib.h>

enum { GUARD = 64 };

struct call_spec plain_spec(am_kind kind, size_t count)
{
    am_op op = kind_reduces(kind) ? AM_SUM : 0;
    return (struct call_spec){
        .kind = kind, .dtype = AM_F32, .op = op, .count = count, .seed = kind};
}

am_kind random_kind(struct rng *rng)
{
    return AM_ALL_REDUCE + random_below(rng, AM_BROADCAST);
}

struct call_spec random_spec(struct rng *rng, am_kind kind, int size, int most_bytes)
{
    struct call_spec spec = {.kind = kind};
    random_type(rng, kind, &spec.dtype, &spec.op);
    /* Short calls, which go inline in the header, come up often. */
    int bytes = random_below(rng, (one_in(rng, 3) ? 64 : most_bytes) + 1);
    spec.count = bytes / am_dtype_size(spec.dtype);
    spec.root = random_below(rng, size);
    spec.seed = random_bits(rng);
    return spec;
}

static size_t pieces_in(am_kind kind, int size)
{
    return kind == AM_REDUCE_SCATTER || kind == AM_SCATTER || kind == AM_ALL_TO_ALL ? size : 1;
}

static size_t pieces_out(am_kind kind, int size)
{
    return kind == AM_ALL_GATHER || kind == AM_GATHER || kind == AM_ALL_TO_ALL ? size : 1;
}

static size_t piece_bytes(const struct call_spec *spec)
{
    return spec->count * am_dtype_size(spec->dtype);
}

/* Lays out the buffers in a region of noise. One that only the root uses is zeroed elsewhere. */
static void place_buffers(struct contiguous_case *test, int rank, int size)
{
    const struct call_spec *spec = &test->spec;
    am_kind kind = spec->kind;
    struct rng rng = {spec->seed + rank};
    size_t piece = piece_bytes(spec), ins = pieces_in(kind, size), outs = pieces_out(kind, size);
    size_t in = GUARD + random_below(&rng, GUARD),
           out = in + ins * piece + GUARD + random_below(&rng, GUARD);
    test->bytes = out + outs * piece + GUARD;
    if (kind == AM_BROADCAST || (spec->in_place && ins == outs))
        out = in;
    else if (spec->in_place && ins > outs)
        out = in + rank * piece;
    else if (spec->in_place)
        in = out + rank * piece;

    CHECK(!spec->arena.base || test->bytes <= spec->arena.bytes);
    test->region = spec->arena.base ? spec->arena.base : allocate(test->bytes);
    fill_with_noise(test->region, test->bytes, random_bits(&rng));
    size_t elements = spec->count * am_dtype_block(spec->dtype);
    if (rank == spec->root || (kind != AM_SCATTER && kind != AM_BROADCAST))
        test->call.in = am_vector(test->region + in, ins * elements, spec->dtype);
    if (rank == spec->root || (kind != AM_GATHER && kind != AM_REDUCE))
        test->call.out = am_vector(test->region + out, outs * elements, spec->dtype);
}

static void write_result(const struct call_spec *spec, int rank, int size, char *out)
{
    size_t piece = piece_bytes(spec), ins = pieces_in(spec->kind, size);
    size_t outs = pieces_out(spec->kind, size), count = ins * spec->count;
    char *whole = allocate(ins * piece);
    for (size_t i = 0; i < outs; i++) {
        int sender = outs > 1 ? (int)i : spec->root;
        if (spec->op)
            reduce_inputs(whole, count, spec->dtype, spec->op, spec->seed, size);
        else
            fill_input(whole, count, spec->dtype, 0, spec->seed, sender);
        memcpy(out + i * piece, whole + (ins > 1 ? rank * piece : 0), piece);
    }
    free(whole);
}

static size_t output_offset(const struct contiguous_case *test)
{
    return (char *)test->call.out.data - test->region;
}

void contiguous_prepare(struct contiguous_case *test, am_comm *comm, const struct call_spec *spec)
{
    int rank = am_rank(comm), size = am_size(comm);
    describe("%s %s of %zu x %s, root %d, %s, %s, seed %" PRIu64, am_kind_name(spec->kind),
             spec->op ? am_op_name(spec->op) : "move", spec->count, am_dtype_name(spec->dtype),
             spec->root, spec->in_place ? "in place" : "out of place",
             spec->arena.base ? "in an arena" : "on the heap", spec->seed);
    *test = (struct contiguous_case){.spec = *spec, .comm = comm};
    test->call = *CALL(spec->kind, .op = spec->op, .root = spec->root, .factor = factor_of(rank));
    place_buffers(test, rank, size);
    if (test->call.in.data)
        fill_input(test->call.in.data, pieces_in(spec->kind, size) * spec->count, spec->dtype,
                   spec->op, spec->seed, rank);
    test->expected = memcpy(allocate(test->bytes), test->region, test->bytes);
}

am_status contiguous_run(const struct contiguous_case *test)
{
    am_comm *comm = test->comm;
    const am_call *call = &test->call;
    am_dtype dtype = test->spec.dtype;
    size_t count = test->spec.count * am_dtype_block(dtype);
    void *in = call->in.data, *out = call->out.data;
    if (call->op == AM_SCALED_SUM)
        return am_run(comm, call);
    switch (call->kind) {
    case AM_ALL_REDUCE:
        return am_all_reduce(comm, in, out, count, dtype, call->op);
    case AM_REDUCE:
        return am_reduce(comm, in, out, count, dtype, call->op, call->root);
    case AM_ALL_GATHER:
        return am_all_gather(comm, in, out, count, dtype);
    case AM_GATHER:
        return am_gather(comm, in, out, count, dtype, call->root);
    case AM_REDUCE_SCATTER:
        return am_reduce_scatter(comm, in, out, count, dtype, call->op);
    case AM_SCATTER:
        return am_scatter(comm, in, out, count, dtype, call->root);
    case AM_ALL_TO_ALL:
        return am_all_to_all(comm, in, out, count, dtype);
    default:
        return am_broadcast(comm, out, count, dtype, call->root);
    }
}

static void compare_and_free(struct contiguous_case *test)
{
    CHECK_BYTES(test->region, test->expected, test->bytes);
    if (!test->spec.arena.base)
        free(test->region);
    free(test->expected);
}

void contiguous_verify(struct contiguous_case *test)
{
    if (test->call.out.data)
        write_result(&test->spec, am_rank(test->comm), am_size(test->comm),
                     test->expected + output_offset(test));
    compare_and_free(test);
}

void contiguous_verify_failed(struct contiguous_case *test)
{
    const am_tensor *out = &test->call.out;
    if (out->data)
        memcpy(test->expected + output_offset(test), out->data, am_tensor_bytes(out));
    compare_and_free(test);
}

void check_spec(am_comm *comm, const struct call_spec *spec)
{
    struct contiguous_case test;
    contiguous_prepare(&test, comm, spec);
    CHECK_OK(contiguous_run(&test));
    contiguous_verify(&test);
}

void check_every_kind(am_comm *comm, size_t count, struct arena arena)
{
    for (am_kind kind = AM_ALL_REDUCE; kind <= AM_BROADCAST; kind++) {
        struct call_spec spec = plain_spec(kind, count);
        spec.arena = arena;
        check_spec(comm, &spec);
    }
}
