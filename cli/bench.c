/* allmesh as a backend of the measuring loop, on processes or threads. */
#include <allmesh.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "console.h"
#include "launch/affinity.h"
#include "launch/environment.h"
#include "launch/launch.h"
#include "measure/measure.h"
#include "sweep/sweep.h"

static void check(am_status status, const am_comm *comm)
{
    if (status != AM_OK)
        die(EXIT_FAILURE, "%s", am_error(comm));
}

/* The contiguous calls have no place for a factor. */
static am_status run_scaled(am_comm *comm, const struct call *call)
{
    size_t pieces = call->kind == AM_REDUCE_SCATTER ? (size_t)am_size(comm) : 1;
    am_call general = {
        .struct_size = sizeof general,
        .kind = call->kind,
        .op = call->op,
        .in = am_vector(call->in, pieces * call->count, call->dtype),
        .out = am_vector(call->out, call->count, call->dtype),
        .root = ROOT,
        .factor = scale_factor(am_rank(comm)),
    };
    return am_run(comm, &general);
}

static am_status gather_columns(am_comm *comm, const struct call *call)
{
    size_t rows = call->count / call->columns;
    am_call general = {
        .struct_size = sizeof general,
        .kind = AM_ALL_GATHER,
        .in = am_matrix(call->in, rows, call->columns, call->dtype),
        .out = am_matrix(call->out, rows, (size_t)am_size(comm) * call->columns, call->dtype),
        .dim = 1,
    };
    return am_run(comm, &general);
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

static am_status run_contiguous(am_comm *comm, const struct call *call)
{
    switch (call->kind) {
    case AM_ALL_REDUCE:
        return am_all_reduce(comm, call->in, call->out, call->count, call->dtype, call->op);
    case AM_REDUCE:
        return am_reduce(comm, call->in, call->out, call->count, call->dtype, call->op, ROOT);
    case AM_ALL_GATHER:
        if (call->columns)
            return gather_columns(comm, call);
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

static void run_call(void *comm, const struct call *call)
{
    check(call->op == AM_SCALED_SUM ? run_scaled(comm, call) : run_contiguous(comm, call), comm);
}

static const char *last_algorithm(void *comm)
{
    am_stats stats = {.struct_size = sizeof stats};
    check(am_last_stats(comm, &stats), comm);
    return stats.algorithm;
}

static void *allocate_shared(void *comm, size_t bytes)
{
    void *memory;
    check(am_alloc(comm, bytes, &memory), comm);
    return memory;
}

static void release_shared(void *comm, void *memory)
{
    am_free(comm, memory);
}

static struct backend backend_of(const struct bench_options *options, am_comm *comm)
{
    return (struct backend){
        .name = "allmesh",
        .context = comm,
        .rank = am_rank(comm),
        .ranks = am_size(comm),
        .run = run_call,
        .algorithm = last_algorithm,
        .allocate = options->alloc ? allocate_shared : allocate_private,
        .release = options->alloc ? release_shared : release_private,
    };
}

static void measure_and_destroy(const struct bench_options *options, am_comm *comm)
{
    struct backend backend = backend_of(options, comm);
    measure(options, &backend);
    am_comm_destroy(comm);
}

struct thread_rank {
    pthread_t thread;
    const struct bench_options *options;
    const struct cpu_shares *shares;
    am_comm *comm;
};

static void *be_thread_rank(void *argument)
{
    const struct thread_rank *self = argument;
    bind_thread(self->shares, am_rank(self->comm));
    measure_and_destroy(self->options, self->comm);
    return NULL;
}

static int bench_threads(const struct bench_options *options)
{
    static am_comm *comms[AM_MAX_RANKS];
    static struct thread_rank ranks[AM_MAX_RANKS];
    struct cpu_shares shares = divide_cpus(options->bind ? options->ranks : 0);
    check(am_comm_init_threads(options->ranks, NULL, comms), NULL);
    for (int rank = 0; rank < options->ranks; rank++) {
        ranks[rank] =
            (struct thread_rank){.options = options, .shares = &shares, .comm = comms[rank]};
        int error = pthread_create(&ranks[rank].thread, NULL, be_thread_rank, &ranks[rank]);
        if (error)
            die(EXIT_FAILURE, "cannot start a thread for rank %d: %s", rank, strerror(error));
    }
    for (int rank = 0; rank < options->ranks; rank++)
        pthread_join(ranks[rank].thread, NULL);
    free(shares.sets);
    return EXIT_SUCCESS;
}

static char *own_path(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    if (!path)
        die(EXIT_FAILURE, "cannot find this program in /proc/self/exe: %s", strerror(errno));
    return path;
}

static _Noreturn void bench_cuda(char **argv)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/allmesh-bench-cuda", dirname(own_path()));
    execv(path, argv);
    die(EXIT_FAILURE, "--device cuda needs a build with ALLMESH_CUDA: %s: %s", path,
        strerror(errno));
}

/* Each rank is this program again, with the same arguments and --join to override -n. */
static int bench_processes(const struct bench_options *options, int argc, char **argv)
{
    char **command = allocated(calloc((size_t)argc + 3, sizeof *command));
    command[0] = own_path();
    command[1] = argv[0];
    command[2] = "--join";
    memcpy(command + 3, argv + 1, ((size_t)argc - 1) * sizeof *command);

    struct job job = {
        .command = command, .ranks = options->ranks, .bind = options->bind, .grace = DEFAULT_GRACE};
    int status = launch(&job);
    free(command[0]);
    free(command);
    return status;
}

static am_comm *join_job(void)
{
    am_comm *comm;
    check(am_comm_init(NULL, &comm), NULL);
    return comm;
}

/* An algorithm is forced when a communicator is made, so the ranks join once more for each. */
static void sweep_and_destroy(const struct bench_options *options, am_comm *automatic)
{
    int count = 1;
    while (algorithm_at(count))
        count++;
    struct choice *choices = allocated(calloc((size_t)count, sizeof *choices));
    for (int i = 0; i < count; i++) {
        export_algorithm(algorithm_at(i));
        am_comm *comm = i ? join_job() : automatic;
        check(am_barrier(comm), comm); /* rank 0 has left this join before the next begins */
        choices[i] = (struct choice){.name = algorithm_at(i), .backend = backend_of(options, comm)};
    }
    sweep(options, automatic, choices, count);
    while (count--)
        am_comm_destroy(choices[count].backend.context);
    free(choices);
}

static int bench_sweep(struct bench_options *options, int argc, char **argv)
{
    export_algorithm("auto");
    am_comm *comm = join_job();
    if (options->join || am_size(comm) > 1) {
        sweep_and_destroy(options, comm);
        return EXIT_SUCCESS;
    }
    am_comm_destroy(comm);
    options->ranks = am_usable_cpus() < AM_MAX_RANKS ? am_usable_cpus() : AM_MAX_RANKS;
    return bench_processes(options, argc, argv);
}

int bench_command(int argc, char **argv)
{
    struct bench_options options = parse_bench_options(argc, argv);
    if (options.algorithm)
        export_algorithm(options.algorithm);
    if (options.cuda)
        bench_cuda(argv);
    if (options.threads)
        return bench_threads(&options);
    if (options.ranks && !options.join)
        return bench_processes(&options, argc, argv);
    if (options.sweep)
        return bench_sweep(&options, argc, argv);
    measure_and_destroy(&options, join_job());
    return EXIT_SUCCESS;
}
