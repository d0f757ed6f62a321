#include "measure/workload.h"

#include <stdlib.h>

#include "console.h"

static bool is_held(enum extent extent, int rank)
{
    return extent != NOTHING && (extent != WHOLE_ON_ROOT || rank == ROOT);
}

static size_t piece_bytes(const struct workload *work)
{
    return work->call.count * am_dtype_size(work->call.dtype);
}

static size_t extent_bytes(const struct workload *work, enum extent extent)
{
    if (!is_held(extent, work->backend->rank))
        return 0;
    return extent == PIECE ? piece_bytes(work) : work->vectors * work->bytes;
}

static void allocate_apart(struct workload *work)
{
    const struct backend *backend = work->backend;
    size_t out_bytes = extent_bytes(work, work->collective->out);
    work->call.in = work->buffers[0] = backend->allocate(backend->context, work->in_bytes);
    work->call.out = work->buffers[1] = backend->allocate(backend->context, out_bytes);
}

static void allocate_in_place(struct workload *work)
{
    const struct backend *backend = work->backend;
    char *whole = work->buffers[0] = backend->allocate(backend->context, work->bytes);
    size_t own_piece = (size_t)backend->rank * piece_bytes(work);
    work->call.in = work->collective->in == PIECE ? whole + own_piece : whole;
    work->call.out = work->collective->out == PIECE ? whole + own_piece : whole;
}

static void work_out_expected(struct workload *work, const struct recipe *recipe)
{
    const struct collective *collective = work->collective;
    int rank = work->backend->rank;
    work->parts = collective->source == FROM_EACH_RANK ? recipe->ranks : 1;
    work->part_bytes = is_held(collective->out, rank) ? work->vectors * piece_bytes(work) : 0;
    work->run_bytes = work->call.columns ? work->call.columns * am_dtype_size(work->call.dtype)
                                         : work->part_bytes;
    if (has_pieces(collective) && collective->in != PIECE)
        work->offset = (size_t)rank * piece_bytes(work);

    work->expected = allocate_private(NULL, (size_t)work->parts * sizeof *work->expected);
    if (collective->source == FROM_REDUCTION)
        pattern_of_reduction(work->expected, recipe);
    else if (collective->source == FROM_EACH_RANK)
        for (int part = 0; part < work->parts; part++)
            pattern_of_rank(&work->expected[part], recipe, part);
    else
        pattern_of_rank(work->expected, recipe,
                        collective->source == FROM_PARTNER ? work->call.peer : ROOT);
}

void workload_open(struct workload *work, const struct bench_options *options,
                   const struct backend *backend, size_t bytes)
{
    const struct collective *collective = options->collective;
    size_t unit = am_dtype_size(options->dtype) * (has_pieces(collective) ? backend->ranks : 1);
    size_t columns = options->inner / am_dtype_size(options->dtype),
           granule = columns ? columns : 1;
    size_t count = (bytes + unit * granule - 1) / (unit * granule) * granule;
    *work = (struct workload){
        .collective = collective,
        .backend = backend,
        .call = {.kind = collective->kind,
                 .count = count,
                 .dtype = options->dtype,
                 .op = options->op,
                 .peer = backend->rank ^ 1,
                 .columns = columns,
                 .budget = options->chunk,
                 .posted = collective->posted},
        .bytes = count * unit,
        .vectors = collective->posted ? (size_t)collective->posted : 1,
    };
    work->in_bytes = extent_bytes(work, collective->in);
    if (options->in_place || collective->kind == AM_BROADCAST)
        allocate_in_place(work);
    else
        allocate_apart(work);

    struct recipe recipe = {options->dtype, options->op, backend->ranks};
    pattern_of_rank(&work->own, &recipe, backend->rank);
    work_out_expected(work, &recipe);
}

void workload_close(struct workload *work)
{
    for (size_t i = 0; i < COUNT(work->buffers); i++)
        work->backend->release(work->backend->context, work->buffers[i]);
    release_private(NULL, work->expected);
}

void workload_produce(struct workload *work)
{
    work->phase = work->phase + CACHE_LINE < PERIOD ? work->phase + CACHE_LINE : 0;
    pattern_write(&work->own, work->phase, work->call.in, work->in_bytes);
}

static void ping_pong(const struct workload *work)
{
    const struct backend *backend = work->backend;
    bool serves = backend->rank % 2 == 0;
    struct call call = work->call;
    call.kind = serves ? AM_SEND : AM_RECV;
    backend->run(backend->context, &call);
    call.kind = serves ? AM_RECV : AM_SEND;
    backend->run(backend->context, &call);
}

void workload_call(const struct workload *work)
{
    if (work->call.kind != AM_SEND)
        work->backend->run(work->backend->context, &work->call);
    else if (work->call.posted)
        work->backend->send_and_receive(work->backend->context, &work->call);
    else
        ping_pong(work);
}

static void check_run(const struct workload *work, int part, size_t phase, size_t start)
{
    size_t right = pattern_compare(&work->expected[part], phase,
                                   (const char *)work->call.out + start, work->run_bytes);
    if (right < work->run_bytes)
        die(EXIT_FAILURE, "%s of %zu bytes: wrong result on rank %d, first at element %zu",
            work->collective->name, work->bytes, work->backend->rank,
            (start + right) / am_dtype_size(work->call.dtype));
}

void workload_consume(const struct workload *work)
{
    for (size_t done = 0; done < work->part_bytes; done += work->run_bytes)
        for (int part = 0; part < work->parts; part++)
            check_run(work, part, (work->phase + work->offset + done) % PERIOD,
                      done * (size_t)work->parts + (size_t)part * work->run_bytes);
}
