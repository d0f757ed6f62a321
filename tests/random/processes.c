#include "random/processes.h"

#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "random/leaks.h"
#include "random/program.h"
#include "support/hosts.h"
#include "support/launch.h"
#include "support/pool.h"

static const double hang_seconds = SLOW_BUILD ? 180 : 60;

/* The job at hand, in memory that its ranks share with their parent. */
static struct running_job {
    struct job_config config;
    struct address address;
    char folder[PATH_MAX / 2], trace_file[PATH_MAX];
    struct rank_record {
        char where[128], description[256];
        _Atomic double pause_seconds;
        atomic_bool killed, may_resume;
        struct outcome outcome;
    } ranks[MOST_JOB_RANKS];
} * job;

/* A timer lands the signal at any instruction, inside a call or outside. */
static void inject(int rank, const struct fault *fault)
{
    if (fault->kind == KILL)
        job->ranks[rank].killed = true;
    else
        job->ranks[rank].pause_seconds = fault->kind == PAUSE ? fault->seconds : hang_seconds;
    signal_self_at(fault->kind == KILL ? SIGKILL : SIGSTOP, now() + fault->delay);
}

static void resume(int rank)
{
    job->ranks[rank].may_resume = true;
}

struct thread {
    pthread_t handle;
    int rank;
    void (*function)(void *);
    void *argument;
};

static void *start_thread(void *argument)
{
    const struct thread *thread = argument;
    check_as_rank(thread->rank, NULL, NULL, 0);
    thread->function(thread->argument);
    return NULL;
}

static void run_threads(int rank, void (*function)(void *), void *const *arguments, int count)
{
    struct thread threads[MOST_JOB_RANKS];
    for (int i = 0; i < count; i++) {
        threads[i] = (struct thread){.rank = rank, .function = function, .argument = arguments[i]};
        CHECK(pthread_create(&threads[i].handle, NULL, start_thread, &threads[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i].handle, NULL);
}

static void note(int rank, const char *where)
{
    snprintf(job->ranks[rank].where, sizeof job->ranks[rank].where, "%s", where);
}

/* The range table, the world's segment, and that of the communicator which collects a trace. */
static void measure_memory(void)
{
    check_shared_memory(2 +
                        (job->config.tracing == TRACE_TO_FILE && job->config.placement != THREADS));
}

static const struct driver driver = {inject, resume, run_threads, pause_for, note, measure_memory};

static void run_rank(void *comm)
{
    struct rank_record *record = &job->ranks[am_rank(comm)];
    check_as_rank(am_rank(comm), NULL, record->description, sizeof record->description);
    record->outcome = run_program(&job->config, &driver, comm);
}

static void run_ranks_as_threads(const am_options *options)
{
    am_comm *comms[MOST_JOB_RANKS];
    void *arguments[MOST_JOB_RANKS];
    CHECK_OK(am_comm_init_threads(job->config.size, options, comms));
    for (int rank = 0; rank < job->config.size; rank++)
        arguments[rank] = comms[rank];
    run_threads(-1, run_rank, arguments, job->config.size);
}

static void run_rank_as_process(am_options options, int rank)
{
    const struct job_config *config = &job->config;
    am_comm *comm;
    options.rank = rank;
    options.size = config->size;
    options.address = job->address.text;
    if (config->placement == LOOPBACK) {
        options.link = config->ucx ? "ucx" : "tcp";
        CHECK(setenv("UCX_NET_DEVICES", "lo", 1) == 0);
    } else if (config->placement == HOSTS) {
        enter_host(config->hosts[rank]);
        options.link = config->ucx ? "memory,ucx" : NULL;
        options.address = "10.77.0.1:7000";
        options.secret = TEST_SECRET;
    }
    note(rank, "joining");
    CHECK_OK(am_comm_init(&options, &comm));
    for (int peer = 0; peer < config->size; peer++) {
        bool is_near = config->placement != LOOPBACK && config->hosts[peer] == config->hosts[rank];
        if (peer != rank)
            CHECK_TEXT(am_comm_link(comm, peer), is_near ? "memory" : config->ucx ? "ucx" : "tcp");
        if (peer != rank && !is_near && !config->ucx)
            CHECK_TEXT(am_comm_transport(comm, peer), config->encrypts ? "tcp+tls" : "tcp");
    }
    run_rank(comm);
    if (job->ranks[rank].outcome.exits_at_once)
        _exit(EXIT_SUCCESS);
}

static _Noreturn void run_child(int rank)
{
    const struct job_config *config = &job->config;
    am_options options = {sizeof options, .timeout = AM_FOREVER, .chunk_bytes = config->chunk_bytes,
                          .progress_thread = config->progress_thread,
                          .always_copy = config->always_copy};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    check_as_rank(rank, NULL, NULL, 0);
    CHECK(setenv("UCX_TLS", "tcp", 1) == 0);
    export_config(config);
    CHECK(setenv("ALLMESH_TRACE", job->trace_file, 1) == 0);
    struct usage before = usage_at_start();
    struct pool pool;
    if (config->parallel_threads && rank != config->serial_rank) {
        pool_start(&pool);
        options.parallel_threads = config->parallel_threads;
        options.parallel_for = pool_parallel_for;
        options.parallel_context = &pool;
    }
    if (config->placement == THREADS)
        run_ranks_as_threads(&options);
    else
        run_rank_as_process(options, rank);
    if (options.parallel_for)
        pool_stop(&pool);
    note(rank, "ended");
    check_no_leaks(before, config->ucx || config->encrypts);
    exit(EXIT_SUCCESS); /* not _exit: the leak checker runs here */
}

struct child {
    pid_t pid;        /* 0 once it is reaped */
    double resume_at; /* 0 unless it is stopped */
};

/* Resumes or reaps the child if it is time. False if it has failed. */
static bool tend(struct child *child, int rank, struct job_counts *counts)
{
    const struct rank_record *record = &job->ranks[rank];
    int status;
    if (child->resume_at && (now() > child->resume_at || record->may_resume)) {
        kill(child->pid, SIGCONT);
        child->resume_at = 0;
    }
    if (waitpid(child->pid, &status, WNOHANG | WUNTRACED) != child->pid)
        return true;
    if (WIFSTOPPED(status)) {
        child->resume_at = now() + record->pause_seconds;
        counts->faults[record->pause_seconds < hang_seconds ? PAUSE : STALL]++;
        return true;
    }
    child->pid = 0;
    bool killed = record->killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    counts->faults[KILL] += killed;
    if (WIFSIGNALED(status) && !killed)
        fprintf(stderr, "process %d ended by signal %d\n", rank, WTERMSIG(status));
    return killed || status == 0;
}

static bool watch(struct child *children, int count, struct job_counts *counts)
{
    for (double end = now() + hang_seconds; now() < end; pause_for(2e-3)) {
        int running = 0;
        for (int rank = 0; rank < count; rank++) {
            if (children[rank].pid && !tend(&children[rank], rank, counts))
                return false;
            running += children[rank].pid != 0;
        }
        if (!running)
            return true;
    }
    fprintf(stderr, "the job hangs: it has not ended in %g s\n", hang_seconds);
    return false;
}

static bool run_children(struct job_counts *counts)
{
    struct child children[MOST_JOB_RANKS] = {0};
    int count = job->config.placement == THREADS ? 1 : job->config.size;
    fflush(NULL);
    for (int rank = 0; rank < count; rank++) {
        children[rank].pid = fork();
        CHECK(children[rank].pid >= 0);
        if (children[rank].pid == 0)
            run_child(rank);
    }
    bool passed = watch(children, count, counts);
    for (int rank = 0; rank < count; rank++)
        if (children[rank].pid)
            kill(children[rank].pid, SIGKILL);
    for (int rank = 0; rank < count; rank++)
        if (children[rank].pid)
            waitpid(children[rank].pid, NULL, 0);
    return passed;
}

static void make_trace_folder(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(job->folder, sizeof job->folder, "%s/allmesh-XXXXXX", temporary ? temporary : "/tmp");
    CHECK(mkdtemp(job->folder));
    snprintf(job->trace_file, sizeof job->trace_file, "%s/trace.json", job->folder);
}

static bool trace_parses(const char *path)
{
    json_error_t error;
    json_t *trace = json_load_file(path, 0, &error);
    bool has_events = json_array_size(json_object_get(trace, "traceEvents")) > 0;
    if (!has_events)
        fprintf(stderr, "the trace file is bad: %s\n", trace ? "it has no events" : error.text);
    json_decref(trace);
    return has_events;
}

/* After a failure each survivor may have saved its own part instead. */
static bool traces_are_saved(void)
{
    if (!job->config.loss_count || access(job->trace_file, F_OK) == 0)
        return trace_parses(job->trace_file);
    for (int rank = 0; rank < job->config.size; rank++) {
        char part[sizeof job->trace_file + 32];
        snprintf(part, sizeof part, "%s.rank%d", job->trace_file, rank);
        if (!loss_of(&job->config, rank) && !trace_parses(part))
            return false;
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void count_outcomes(struct job_counts *counts)
{
    for (int rank = 0; rank < job->config.size; rank++) {
        const struct outcome *outcome = &job->ranks[rank].outcome;
        const struct fault *loss = loss_of(&job->config, rank);
        counts->results += outcome->results;
        counts->faults[LEAVE] += loss && loss->kind == LEAVE;
        if (!loss)
            counts->shrinks = outcome->shrinks;
    }
}

bool run_on_processes(const struct job_config *config, struct job_counts *counts)
{
    job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(job != MAP_FAILED);
    job->config = *config;
    address_reserve(&job->address);
    if (config->tracing == TRACE_TO_FILE)
        make_trace_folder();
    bool passed = run_children(counts);
    if (passed && config->tracing == TRACE_TO_FILE)
        passed = traces_are_saved();
    count_outcomes(counts);
    for (int rank = 0; !passed && rank < config->size; rank++)
        fprintf(stderr, "rank %d%s was at %s; its last case: %s\n", rank,
                job->ranks[rank].killed ? " (killed)" : "", job->ranks[rank].where,
                job->ranks[rank].description);
    if (config->tracing == TRACE_TO_FILE)
        CHECK(nftw(job->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    address_release(&job->address);
    munmap(job, sizeof *job);
    return passed;
}
