/* allmesh bench: starts the ranks, as processes or threads, and has them run the measuring loop. */
#include <allmesh.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench_backend.h"
#include "commands.h"
#include "console.h"
#include "launch/affinity.h"
#include "launch/environment.h"
#include "launch/launch.h"
#include "measure/measure.h"
#include "sweep/sweep.h"

static am_options comm_options(const struct bench_options *options)
{
    return (am_options){.struct_size = sizeof(am_options),
                        .progress_thread = options->progress_thread};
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
    am_options chosen = comm_options(options);
    check_status(am_comm_init_threads(options->ranks, &chosen, comms), NULL);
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

    struct job job = {.command = command,
                      .ranks = options->ranks,
                      .nodes = 1,
                      .bind = options->bind,
                      .grace = DEFAULT_GRACE};
    int status = launch(&job);
    free(command[0]);
    free(command);
    return status;
}

static am_comm *join_job(const struct bench_options *options)
{
    am_comm *comm;
    am_options chosen = comm_options(options);
    check_status(am_comm_init(&chosen, &comm), NULL);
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
        am_comm *comm = i ? join_job(options) : automatic;
        check_status(am_barrier(comm), comm); /* rank 0 has left this join before the next begins */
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
    am_comm *comm = join_job(options);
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
    measure_and_destroy(&options, join_job(&options));
    return EXIT_SUCCESS;
}
