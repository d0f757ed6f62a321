/* Counts the cache lines that pass between the ranks of one host in a small all-reduce, from the
 * accesses themselves. A line counts once for each rank that touches it in the call, if another
 * rank has written it in that call or in the few before. Other lines, such as the failure flag's,
 * stay in every cache, and are counted apart.
 *
 * The seed picks am_all_reduce or am_run, and whether waiting ranks poll or sleep at once. */
#include <stdio.h>

#include "sim/job.h"
#include "sim/kernel/access_trap.h"
#include "sim/programs/programs.h"

/* A call's slots were last used two calls before. */
enum { RANKS = 64, DOMAIN_RANKS = 8, WATCHED_CALLS = 3, MOST_LINES = 4096 };
enum { FLAT_LINES = RANKS * (RANKS - 1), MOST_ACROSS_DOMAINS = 150 };

static struct line {
    uintptr_t number;
    uint64_t users, writers; /* a bit for each rank */
} lines[MOST_LINES];
static int line_count;
static bool is_flat, uses_run, sleeps;

static void note_access(const void *address, bool writes)
{
    uintptr_t number = (uintptr_t)address / AM__LINE;
    struct line *line = lines;
    while (line < lines + line_count && line->number != number)
        line++;
    line_count += line == lines + line_count;
    CHECK(line_count < MOST_LINES);
    line->number = number;
    line->users |= UINT64_C(1) << current->process->index;
    line->writers |= (uint64_t)writes << current->process->index;
}

static void begin_watching(void)
{
    trap_accesses(&hosts[0], note_access);
}

static void forget_users(void)
{
    for (int i = 0; i < line_count; i++)
        lines[i].users = 0;
}

static void judge(void)
{
    stop_trapping();
    int passed = 0, across = 0, unwritten = 0;
    for (const struct line *line = lines; line < lines + line_count; line++) {
        for (int rank = 0; rank < RANKS; rank++) {
            uint64_t own = UINT64_C(1) << rank;
            uint64_t domain = ((UINT64_C(1) << DOMAIN_RANKS) - 1) << (rank - rank % DOMAIN_RANKS);
            passed += line->users & own && line->writers & ~own;
            across += line->users & own && line->writers & ~domain;
            unwritten += line->users & own && !line->writers;
        }
    }
    printf("%s, %s, %s: %d lines from other ranks, %d of them across domains; %d that nobody "
           "wrote\n",
           is_flat ? "flat" : "teams", uses_run ? "am_run" : "am_all_reduce",
           sleeps ? "sleeping" : "polling", passed, across, unwritten);
    /* Every input must get to another rank, and every domain's sum to another domain. */
    CHECK(passed >= (is_flat ? FLAT_LINES : RANKS) && across >= RANKS / DOMAIN_RANKS);
    CHECK_BELOW(passed, is_flat ? 1.1 * FLAT_LINES : FLAT_LINES / 5.0);
    CHECK(is_flat || across <= MOST_ACROSS_DOMAINS);
}

static void all_reduce(int rank, am_comm *world, uint64_t round)
{
    uint64_t value = round + (uint64_t)rank;
    am_tensor tensor = am_vector(&value, 1, AM_U64);
    am_call call = {sizeof call, AM_ALL_REDUCE, .in = tensor, .out = tensor, .op = AM_SUM};
    CHECK_OK(uses_run ? am_run(world, &call)
                      : am_all_reduce(world, &value, &value, 1, AM_U64, AM_SUM));
    CHECK_EQUAL(value, RANKS * round + FLAT_LINES / 2);
    sim.report->results++;
}

static void run_rank(int rank, am_comm *world)
{
    all_reduce(rank, world, 0);
    meet(begin_watching);
    for (int round = 1; round <= WATCHED_CALLS; round++) {
        all_reduce(rank, world, (uint64_t)round);
        meet(round < WATCHED_CALLS ? forget_users : judge);
    }
    am_comm_destroy(world);
}

static void start(void)
{
    if (sim.size != RANKS)
        check_failed(HERE, "this program needs --ranks %d", RANKS);
    uses_run = sim.seed % 2;
    sleeps = sim.seed / 2 % 2;
    yield_time = sleeps ? 0 : AM__SECOND;
    calls_per_turn = 1;
    network.least_latency = network.most_latency; /* and so no rank is slow */
    sim.options.progress_thread = false;
    place_in_blocks(RANKS);
    start_ranks(run_rank);
}

static void start_with_teams(void)
{
    describe_domains(DOMAIN_RANKS);
    start();
}

static void start_flat(void)
{
    is_flat = true;
    cpus_per_host = RANKS / 2;
    start();
}

const struct program team_lines_program = {"team-lines", 0, 0, start_with_teams, NULL};
const struct program flat_lines_program = {"flat-lines", 0, 0, start_flat, NULL};
