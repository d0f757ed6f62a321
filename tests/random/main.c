/* Runs random jobs, several at a time, and prints their totals or the seed that failed. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "random/processes.h"
#include "support/clock.h"
#include "support/hosts.h"
#include "support/option.h"

static const char usage[] =
    "usage: scripts/random-test [OPTION...]\n"
    "  --seed S       the first seed; each job takes the next (default: from the clock)\n"
    "  --jobs N       end after N seeds\n"
    "  --minutes M    start no job after M minutes (default: 180, without --jobs)\n"
    "  --repeat R     run each seed R times, as timing differs between runs\n"
    "  --parallel P   jobs at a time (default: twice the CPUs)\n"
    "  --keep-going   do not stop at the first failure\n"
    "  --verbose      print each job's config\n";

enum { MOST_WORKERS = 256, REPORT_SECONDS = 60 };

static struct {
    long long seed, jobs, minutes, repeat, parallel;
    bool keep_going, verbose;
} settings = {.repeat = 1};

/* Shared by the workers. */
static struct totals {
    atomic_llong started, passed, failed, placements[HOSTS + 1], over_ucx, encrypted;
    atomic_llong faults[FAULT_KINDS], kills_across_hosts, shrinks, results;
} * totals;

static void read_option(int letter)
{
    switch (letter) {
    case 's':
        settings.seed = read_number("--seed", 0, LLONG_MAX);
        break;
    case 'j':
        settings.jobs = read_number("--jobs", 1, INT_MAX);
        break;
    case 'm':
        settings.minutes = read_number("--minutes", 1, INT_MAX);
        break;
    case 'r':
        settings.repeat = read_number("--repeat", 1, INT_MAX);
        break;
    case 'p':
        settings.parallel = read_number("--parallel", 1, MOST_WORKERS);
        break;
    case 'k':
        settings.keep_going = true;
        break;
    case 'v':
        settings.verbose = true;
        break;
    default:
        fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
    }
}

static void read_settings(int argc, char **argv)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},
        {"jobs", required_argument, NULL, 'j'},
        {"minutes", required_argument, NULL, 'm'},
        {"repeat", required_argument, NULL, 'r'},
        {"parallel", required_argument, NULL, 'p'},
        {"keep-going", no_argument, NULL, 'k'},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    settings.seed = 1000 * (long long)time(NULL);
    settings.parallel = 2 * am_usable_cpus();
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        read_option(letter);
    if (optind < argc)
        read_option('?');
    if (!settings.jobs && !settings.minutes)
        settings.minutes = 180;
}

static void count_job(const struct job_config *config, const struct job_counts *counts)
{
    totals->passed++;
    totals->placements[config->placement]++;
    totals->over_ucx += config->ucx;
    totals->encrypted += config->encrypts;
    for (int kind = 0; kind < FAULT_KINDS; kind++)
        totals->faults[kind] += counts->faults[kind];
    totals->kills_across_hosts += config->placement == HOSTS ? counts->faults[KILL] : 0;
    totals->shrinks += counts->shrinks;
    totals->results += counts->results;
}

static void run_seed(uint64_t seed, struct abilities abilities)
{
    struct job_config config = make_config(seed, 0, abilities);
    struct job_counts counts = {0};
    double start = now();
    if (!run_on_processes(&config, &counts)) {
        totals->failed++;
        printf("FAILED: ");
        print_config(stdout, &config);
        printf("To replay it: scripts/random-test --seed %" PRIu64 " --jobs 1 --repeat 20\n", seed);
        return;
    }
    count_job(&config, &counts);
    if (settings.verbose) {
        printf("%5.2f s, ", now() - start);
        print_config(stdout, &config);
    }
}

/* Each worker has hosts of its own, which serve one job after another. */
static _Noreturn void work(struct abilities abilities, double start)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (abilities.hosts)
        hosts_open(MOST_HOSTS);
    while ((settings.keep_going || !totals->failed) &&
           (!settings.minutes || now() - start < 60 * (double)settings.minutes)) {
        long long number = totals->started++ / settings.repeat;
        if (settings.jobs && number >= settings.jobs)
            break;
        run_seed((uint64_t)settings.seed + (uint64_t)number, abilities);
    }
    exit(EXIT_SUCCESS);
}

static void print_totals(double seconds)
{
    printf("%lld jobs passed and %lld failed in %.0f s: %lld across hosts, %lld on loopback, %lld "
           "in shared memory, %lld on threads; %lld over UCX, %lld encrypted\n",
           totals->passed, totals->failed, seconds, totals->placements[HOSTS],
           totals->placements[LOOPBACK], totals->placements[PROCESSES], totals->placements[THREADS],
           totals->over_ucx, totals->encrypted);
    printf("    %lld kills, %lld of them across hosts; %lld stalls, %lld pauses, %lld departures, "
           "%lld shrinks; %lld results checked\n",
           totals->faults[KILL], totals->kills_across_hosts, totals->faults[STALL],
           totals->faults[PAUSE], totals->faults[LEAVE], totals->shrinks, totals->results);
}

static void await_workers(double start)
{
    double report = start + REPORT_SECONDS;
    int status;
    for (pid_t worker; (worker = waitpid(-1, &status, WNOHANG)) >= 0;) {
        if (worker == 0) {
            pause_for(0.02);
        } else if (status != 0) {
            fprintf(stderr, "a worker has failed\n");
            totals->failed++;
        }
        if (now() > report) {
            print_totals(now() - start);
            report += REPORT_SECONDS;
        }
    }
}

/* In a child, as asking loads UCX, which must not be forked. */
static bool has_ucx(void)
{
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(strstr(am_links(), "ucx") ? EXIT_SUCCESS : EXIT_FAILURE);
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    read_settings(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    check_as_rank(-1, NULL, NULL, 0); /* there is no cmocka test to fail */
    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(totals != MAP_FAILED);
    struct abilities abilities = {can_make_hosts(), has_ucx(),
                                  getenv("TEST_UCX_HAS_NO_ASSERTIONS") != NULL};
    if (!abilities.ucx)
        fprintf(stderr, "This build has no UCX, so TCP takes its place.\n");
    printf("Starting at seed %lld\n", settings.seed);
    double start = now();
    for (int i = 0; i < settings.parallel; i++) {
        pid_t worker = fork();
        CHECK(worker >= 0);
        if (worker == 0)
            work(abilities, start);
    }
    await_workers(start);
    print_totals(now() - start);
    return totals->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
