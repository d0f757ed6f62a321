#include "sim/run.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/hosts.h"

/* Past one of these a job counts as stuck. The last is real time, for a loop without os/ calls. */
#define LONGEST_JOB (1000 * AM__SECOND)
enum { SWITCHES_PER_RANK = 2000000, REAL_SECONDS = 600 };

enum { MOST_RANKS_SHOWN = 16 };

const struct program *const programs[] = {
    &random_program,     &shrink_program,        &departure_program,
    &partition_program,  &outage_program,        &deadline_program,
    &shortage_program,   &all_reduce_program,    &death_cost_program,
    &power_cost_program, &abort_cost_program,    &late_cost_program,
    &query_cost_program, &teardown_cost_program, &idle_cost_program,
    &busy_links_program, &busy_cores_program,    &teams_program,
    &team_lines_program, &flat_lines_program,    &redial_program,
    &straggler_program,  &reset_program,         &flood_program,
    &short_lag_program,  &blackout_program,      NULL};

/* Most faults show in small jobs, which cost least. */
static int random_size(struct rng *rng)
{
    int most = one_in(rng, 80) ? 64 : one_in(rng, 16) ? 24 : one_in(rng, 3) ? 10 : 6;
    return 2 + random_below(rng, most - 1);
}

static const struct program *pick_program(struct rng *rng, int size)
{
    const struct program *chosen = NULL;
    for (int i = 0, total = 0; programs[i]; i++) {
        int weight =
            programs[i]->most_ranks && size > programs[i]->most_ranks ? 0 : programs[i]->weight;
        if (random_below(rng, total += weight) < weight)
            chosen = programs[i];
    }
    return chosen;
}

static void pick_conditions(void)
{
    static const size_t buffers[] = {4 << 20, 4 << 20, 64 << 10, 4608};
    network.most_latency = random_magnitude(20 * AM__MICROSECOND, 2 * AM__MILLISECOND);
    network.least_latency = network.most_latency / random_between(1, 20);
    network.most_bandwidth = random_magnitude(125000000, 25000000000);
    network.least_bandwidth = network.most_bandwidth / random_between(1, 4);
    network.buffer_bytes = buffers[random_below(&sim_rng, COUNT(buffers))];
    network.fragments = one_in(&sim_rng, 3);
    calls_per_turn = one_in(&sim_rng, 8) ? (int)random_between(1, 8) : 64;
    sim.options =
        (am_options){sizeof sim.options, .address = "10.0.0.1:7000", .secret = TEST_SECRET,
                     .spin = AM_NO_SPIN, .progress_thread = one_in(&sim_rng, 6)};
}

/* The programs that measure have even links, and no slow rank. */
static void slow_one_rank(void)
{
    int rank = random_rank();
    if (!sim.ranks[rank].process || network.least_latency == network.most_latency ||
        !one_in(&sim_rng, 4))
        return;
    sim.ranks[rank].process->slowness = (int)random_magnitude(2, 100);
    tell("; rank %d is %d times slower", rank, sim.ranks[rank].process->slowness);
}

static void print_traffic(void)
{
    printf("%s\n%6s %6s %10s | control: %8s %10s %7s | data: %8s %12s %7s\n", sim.story, "rank",
           "host", "ended at", "messages", "bytes", "sockets", "messages", "bytes", "sockets");
    for (int rank = 0; rank < sim.size && sim.ranks[rank].process; rank++) {
        const struct process *process = sim.ranks[rank].process;
        const struct traffic *control = &process->traffic[CONTROL], *data = &process->traffic[DATA];
        printf("%6d %6d %8.4f s | %17" PRId64 " %10" PRId64 " %7" PRId64 " | %14" PRId64
               " %12" PRId64 " %7" PRId64 "\n",
               rank, process->host->index, in_seconds(process->ended), control->messages,
               control->bytes, control->sockets, data->messages, data->bytes, data->sockets);
    }
    fflush(stdout);
}

static void print_state(void)
{
    fprintf(stderr, "at %.4f s of %s\n", in_seconds(sim_now), sim.story);
    for (int rank = 0, shown = 0; rank < sim.size && shown < MOST_RANKS_SHOWN; rank++) {
        const struct job_rank *member = &sim.ranks[rank];
        const struct process *process = member->process;
        if (process && process->ended && sim.size > MOST_RANKS_SHOWN && living_processes)
            continue;
        shown++;
        fprintf(stderr, "    rank %d%s: %s; %s\n", rank,
                !process              ? ""
                : process->was_killed ? " (killed)"
                : process->ended      ? " (exited)"
                : process->is_stopped ? " (stopped)"
                                      : "",
                member->where, member->description);
    }
}

/* A failed check ends the process through this, by the linker's --wrap. */
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status)
{
    if (status != EXIT_SUCCESS && sim.report)
        print_state();
    __real__exit(status);
}

static void on_fatal_signal(int signal)
{
    psignal(signal, "the run has ended by a signal"); /* NOLINT(bugprone-signal-handler) */
    _exit(EXIT_FAILURE);
}

static void fill_report(struct report *report)
{
    report->digest = sim_digest;
    report->time = sim_now;
    report->switches = thread_switches;
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
        report->traffic[kind] = total_traffic(kind);
    for (int rank = 0; rank < sim.size; rank++)
        report->kills += sim.ranks[rank].process && sim.ranks[rank].process->was_killed;
}

static _Noreturn void simulate(struct run run, struct report *report)
{
    signal(SIGSEGV, on_fatal_signal);
    signal(SIGALRM, on_fatal_signal);
    alarm(REAL_SECONDS);
    sim.seed = run.seed;
    sim.size = run.size;
    sim.report = report;
    sim_rng.state = random_bits(&(struct rng){~run.seed});
    tell("seed %" PRIu64 ", %s: %d ranks", run.seed, run.program->name, run.size);
    pick_conditions();
    run.program->start();
    slow_one_rank();
    tell("; latency up to %.3f ms%s", 1e3 * in_seconds(network.most_latency),
         sim.options.progress_thread ? "; progress threads" : "");
    if (!run_threads_until(LONGEST_JOB, (int64_t)SWITCHES_PER_RANK * run.size)) {
        fprintf(stderr, "the job is stuck, after %" PRId64 " switches between threads\n",
                thread_switches);
        _exit(EXIT_FAILURE);
    }
    if (run.program->check)
        run.program->check();
    fill_report(report);
    if (run.is_verbose)
        print_traffic();
    _exit(EXIT_SUCCESS);
}

bool run_seed(struct run run, struct report *report)
{
    static struct report *shared;
    if (!shared)
        shared =
            mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    struct rng rng = {run.seed << 1};
    int size = random_size(&rng), status;
    run.size = run.size ? run.size : size;
    run.program = run.program ? run.program : pick_program(&rng, run.size);
    *shared = (struct report){run.size, .program = run.program->name};
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        simulate(run, shared);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        fprintf(stderr, "the run has ended by a signal: %s\n", strsignal(WTERMSIG(status)));
    *report = *shared;
    return status == 0;
}
