/* Runs seeds in the simulator, and prints their totals or the seed that failed. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/run.h"
#include "support/clock.h"
#include "support/option.h"

static const char usage[] =
    "usage: scripts/simulate [OPTION...]\n"
    "  --seed S       the first seed (default: 1)\n"
    "  --seeds N      how many to run (default: 1000)\n"
    "  --ranks N      from 2 to 1024 (default: each seed picks, up to 64)\n"
    "  --program P    (default: each seed picks)\n"
    "  --workers W    seeds at a time (default: 2)\n"
    "  --twice        run each seed twice, and compare the events\n"
    "  --keep-going   do not stop at the first failure\n"
    "  --verbose      print each run's faults, and each rank's traffic\n"
    "  --table        print the cost of detecting a death and of shrinking\n";

enum { MOST_WORKERS = 256, REPORT_SECONDS = 60 };

static struct {
    struct run first;
    long long seeds, workers;
    bool twice, keep_going, table;
} settings = {{.seed = 1}, .seeds = 1000, .workers = 2};

/* Shared by the workers. */
static struct totals {
    atomic_llong started, passed, failed, kills, shrinks, results, milliseconds, switches;
    atomic_llong messages[TRAFFIC_KINDS], bytes[TRAFFIC_KINDS];
} * totals;

static const struct program *find_program(const char *name)
{
    for (int i = 0; programs[i]; i++)
        if (strcmp(programs[i]->name, name) == 0)
            return programs[i];
    fprintf(stderr, "there is no program \"%s\", only:", name);
    for (int i = 0; programs[i]; i++)
        fprintf(stderr, " %s", programs[i]->name);
    fprintf(stderr, "\n");
    exit(EXIT_USAGE);
}

static void read_option(int letter)
{
    switch (letter) {
    case 's':
        settings.first.seed = (uint64_t)read_number("--seed", 0, LLONG_MAX);
        break;
    case 'n':
        settings.seeds = read_number("--seeds", 1, INT_MAX);
        break;
    case 'r':
        settings.first.size = (int)read_number("--ranks", 2, AM_MAX_RANKS);
        break;
    case 'p':
        settings.first.program = find_program(optarg);
        break;
    case 'w':
        settings.workers = read_number("--workers", 1, MOST_WORKERS);
        break;
    case '2':
        settings.twice = true;
        break;
    case 'k':
        settings.keep_going = true;
        break;
    case 'v':
        settings.first.is_verbose = true;
        break;
    case 't':
        settings.table = true;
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
        {"seeds", required_argument, NULL, 'n'},
        {"ranks", required_argument, NULL, 'r'},
        {"program", required_argument, NULL, 'p'},
        {"workers", required_argument, NULL, 'w'},
        {"twice", no_argument, NULL, '2'},
        {"keep-going", no_argument, NULL, 'k'},
        {"verbose", no_argument, NULL, 'v'},
        {"table", no_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        read_option(letter);
    if (optind < argc)
        read_option('?');
    const struct program *program = settings.first.program;
    if (program && program->most_ranks && settings.first.size > program->most_ranks) {
        fprintf(stderr, "the program %s takes at most %d ranks\n", program->name,
                program->most_ranks);
        exit(EXIT_USAGE);
    }
}

static bool replays_exactly(struct run run, const struct report *first)
{
    struct report second;
    if (!run_seed(run, &second))
        return false;
    if (second.digest != first->digest)
        fprintf(stderr, "two runs of the seed differ in their events\n");
    return second.digest == first->digest;
}

static bool run_and_count(struct run run, struct report *report)
{
    if (!run_seed(run, report) || (settings.twice && !replays_exactly(run, report))) {
        totals->failed++;
        printf("FAILED. To replay it: scripts/simulate --seed %" PRIu64
               " --seeds 1 --ranks %d --program %s%s\n",
               run.seed, report->size, report->program, settings.twice ? " --twice" : "");
        return false;
    }
    totals->passed++;
    totals->kills += report->kills;
    totals->shrinks += report->shrinks;
    totals->results += report->results;
    totals->milliseconds += report->time / AM__MILLISECOND;
    totals->switches += report->switches;
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++) {
        totals->messages[kind] += report->traffic[kind].messages;
        totals->bytes[kind] += report->traffic[kind].bytes;
    }
    return true;
}

static void print_totals(double seconds)
{
    printf("%lld seeds passed and %lld failed in %.1f s: %lld kills, %lld shrinks, %lld results "
           "checked\n",
           totals->passed, totals->failed, seconds, totals->kills, totals->shrinks,
           totals->results);
    printf("    simulated: %lld s, %lld thread switches; control: %lld messages, %lld bytes; data: "
           "%lld messages, %lld bytes\n",
           totals->milliseconds / 1000, totals->switches, totals->messages[CONTROL],
           totals->bytes[CONTROL], totals->messages[DATA], totals->bytes[DATA]);
}

static _Noreturn void work(bool reports, double start)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    double next_report = start + REPORT_SECONDS;
    for (long long number; (settings.keep_going || !totals->failed) &&
                           (number = totals->started++) < settings.seeds;) {
        struct run run = settings.first;
        run.seed += (uint64_t)number;
        run_and_count(run, &(struct report){0});
        if (reports && now() > next_report) {
            print_totals(now() - start);
            next_report = now() + REPORT_SECONDS;
        }
    }
    exit(EXIT_SUCCESS);
}

static void run_workers(void)
{
    double start = now();
    for (int i = 0; i < settings.workers; i++) {
        pid_t worker = fork();
        CHECK(worker >= 0);
        if (worker == 0)
            work(i == 0, start);
    }
    for (int status; wait(&status) > 0;)
        totals->failed += status != 0;
    print_totals(now() - start);
}

static void print_table(void)
{
    static const int sizes[] = {8, 64, 1024};
    printf("| ranks | a rank is killed | a host loses power | the shrink after a kill "
           "|\n|---|---|---|---|\n");
    for (int i = 0; i < COUNT(sizes); i++) {
        struct report kill, power;
        if (!run_and_count(
                (struct run){settings.first.seed, sizes[i], .program = &death_cost_program},
                &kill) ||
            !run_and_count(
                (struct run){settings.first.seed, sizes[i], .program = &power_cost_program},
                &power))
            return;
        const struct cost costs[] = {kill.detection, power.detection, kill.shrink};
        printf("| %d |", sizes[i]);
        for (int j = 0; j < COUNT(costs); j++)
            printf(" %.1f ms, %" PRId64 " messages |", 1e3 * in_seconds(costs[j].time),
                   costs[j].messages);
        printf("\n");
    }
}

int main(int argc, char **argv)
{
    read_settings(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    check_as_rank(-1, NULL, NULL, 0);             /* there is no cmocka test to fail */
    CHECK(clearenv() == 0 && sodium_init() >= 0); /* a setting would change what a seed does */
    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(totals != MAP_FAILED);
    if (settings.table)
        print_table();
    else
        run_workers();
    return totals->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
