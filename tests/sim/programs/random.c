/* The driver that runs the programs of tests/random/ on simulated processes. */
#include "random/program.h"
#include "sim/job.h"
#include "sim/programs/programs.h"
#include "support/pool.h"

static struct job_config config;

static void inject(int rank, const struct fault *fault)
{
    struct process *process = sim.ranks[rank].process;
    /* Simulated calls take less time than real ones. */
    int64_t time = sim_now + am__duration(fault->delay) / 8;
    call_at(time, fault->kind == KILL ? kill_process : stop_process, process);
    if (fault->kind == PAUSE)
        call_at(time + am__duration(fault->seconds), resume_process, process);
}

static void resume(int rank)
{
    resume_process(sim.ranks[rank].process);
}

struct caller {
    int rank;
    void (*function)(void *);
    void *argument;
    struct thread *thread;
};

static void run_caller(void *subject)
{
    const struct caller *caller = subject;
    check_as_rank(caller->rank, NULL, NULL, 0);
    caller->function(caller->argument);
}

static void run_threads(int rank, void (*function)(void *), void *const *arguments, int count)
{
    struct caller callers[MOST_JOB_RANKS];
    for (int i = 0; i < count; i++)
        callers[i] = (struct caller){rank, function, arguments[i],
                                     start_thread(current->process, run_caller, &callers[i])};
    for (int i = 0; i < count; i++)
        join_thread(callers[i].thread);
}

static void sleep_seconds(double seconds)
{
    sleep_for(am__duration(seconds));
}

static void run_rank(int rank, am_comm *world)
{
    /* Simulated hosts do not count their pages. */
    static const struct driver driver = {inject,        resume,     run_threads,
                                         sleep_seconds, note_place, NULL};
    struct outcome outcome = run_program(&config, &driver, world);
    sim.report->results += outcome.results;
    sim.report->shrinks = later(sim.report->shrinks, outcome.shrinks);
    note_place(rank, "ended");
}

static void run_thread_rank(void *comm)
{
    check_as_rank(am_rank(comm), NULL, NULL, 0);
    run_rank(am_rank(comm), comm);
}

static void run_ranks_as_threads(void *unused)
{
    (void)unused;
    am_comm *comms[MOST_JOB_RANKS];
    void *arguments[MOST_JOB_RANKS];
    CHECK_OK(am_comm_init_threads(config.size, &sim.options, comms));
    for (int rank = 0; rank < config.size; rank++)
        arguments[rank] = comms[rank];
    run_threads(-1, run_thread_rank, arguments, config.size);
}

static void tell_config(void)
{
    char text[1024];
    FILE *file = fmemopen(text, sizeof text, "w");
    CHECK(file);
    print_config(file, &config);
    fclose(file);
    text[strcspn(text, "\n")] = 0;
    tell(";%s", strchr(text, ':') + 1);
}

static void start(void)
{
    config = make_config(sim.seed, sim.size, (struct abilities){.hosts = true});
    config.tracing = config.tracing == NO_TRACE ? NO_TRACE : TRACE_IN_MEMORY;
    /* The oracle's cost grows with the square of the ranks. */
    config.small_bytes = 64 + 1000 / sim.size;
    config.large_bytes = (one_in(&sim_rng, 32) ? 400000 : 8000) / sim.size;
    config.steps /= 3;
    tell_config();
    sim.options.timeout = AM_FOREVER;
    sim.options.chunk_bytes = config.chunk_bytes;
    sim.options.progress_thread = config.progress_thread;
    sim.options.always_copy = config.always_copy;
    sim.options.parallel_threads = config.parallel_threads;
    sim.options.parallel_for = config.parallel_threads ? shuffled_parallel_for : NULL;
    sim.options.parallel_context = &sim_rng;
    if (config.serial_rank >= 0)
        sim.ranks[config.serial_rank].lacks_parallel_for = true;
    export_config(&config);
    if (config.placement == THREADS) {
        start_process(0, run_ranks_as_threads, NULL);
        return;
    }
    if (config.placement != HOSTS)
        sim.options.address = "127.0.0.1:7000";
    if (config.placement == LOOPBACK)
        sim.options.link = "tcp";
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].host = config.placement == HOSTS ? config.hosts[rank] : 0;
    start_ranks(run_rank);
}

const struct program random_program = {"random", 20, MOST_JOB_RANKS, start, NULL};
