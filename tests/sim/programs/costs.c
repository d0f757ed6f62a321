/* Counts the control messages of one event in a job that is otherwise at rest. Each may cost
 * O(N log N) of them in all. The network is the same for every seed, as docs/failure.md has it. */
#include "sim/programs/programs.h"
#include "sim/programs/work.h"

enum { MESSAGES_PER_RANK_AND_LEVEL = 16, LOCK_TESTS_PER_RANK_AND_SECOND = 40 };

#define LATENCY (50 * AM__MICROSECOND)
#define BANDWIDTH (10000000000 / 8)
#define SETTLING_TIME AM__SECOND
#define LONG_WAIT (20 * AM__SECOND)

static int special; /* the rank that dies, aborts or is late */
static int64_t began, ended, messages_before;

static void begin(void)
{
    began = sim_now;
    messages_before = total_traffic(CONTROL).messages;
}

static struct cost check_cost(const char *event)
{
    struct cost cost = {ended - began, total_traffic(CONTROL).messages - messages_before};
    tell("; %s: %.4f s and %lld messages", event, in_seconds(cost.time), (long long)cost.messages);
    CHECK_BELOW(cost.messages, MESSAGES_PER_RANK_AND_LEVEL * sim.size * ceil_log2(sim.size) + 1);
    return cost;
}

/* Messages that are still on their way belong to the event that has just ended. */
static void settle_and_meet(void (*then)(void))
{
    sleep_for(SETTLING_TIME);
    meet(then);
}

static void end_detection(void)
{
    sim.report->detection = check_cost("detection");
    begin();
}

static void end_shrink(void)
{
    sim.report->shrink = check_cost("shrink");
    sim.report->shrinks++;
}

static void await_failure(am_comm *world, am_status expected, int64_t bound)
{
    CHECK_STATUS(am_recv(world, NULL, 0, AM_U8, AM_ANY_SOURCE, 0), expected);
    CHECK_SAYS(world, "rank %d", special);
    CHECK_BELOW(in_seconds(sim_now - began), in_seconds(bound));
    check_blame(world, whole_job());
    ended = sim_now;
}

static void shrink_and_leave(am_comm *world, int survivors)
{
    am_comm *shrunk;
    CHECK_OK(am_comm_shrink(world, in_seconds(LONG_WAIT + CUT_BOUND), &shrunk, NULL));
    CHECK_EQUAL(am_size(shrunk), survivors);
    ended = sim_now;
    settle_and_meet(end_shrink);
    am_comm_destroy(world);
    am_comm_destroy(shrunk);
}

static void lose_rank(int rank, am_comm *world, bool with_host)
{
    settle_and_meet(begin);
    if (rank == special && with_host)
        remove_host(current->process->host);
    if (rank == special)
        kill_process(current->process);
    await_failure(world, with_host ? AM_ERR_UNREACHABLE : AM_ERR_DEAD,
                  with_host ? CUT_BOUND : KILL_BOUND);
    settle_and_meet(end_detection);
    if (sim.size > 2)
        shrink_and_leave(world, sim.size - 1);
    else
        am_comm_destroy(world);
}

static void run_death(int rank, am_comm *world)
{
    lose_rank(rank, world, false);
}

static void run_power_loss(int rank, am_comm *world)
{
    lose_rank(rank, world, true);
}

/* All ranks abort at once on odd seeds, which must not multiply the messages. */
static void run_abort(int rank, am_comm *world)
{
    settle_and_meet(begin);
    if (rank == special || sim.seed % 2)
        am_comm_abort(world, NULL);
    else
        await_failure(world, AM_ERR_ABORTED, KILL_BOUND);
    ended = sim_now;
    settle_and_meet(end_detection);
    am_comm_destroy(world);
}

static void run_late_shrink(int rank, am_comm *world)
{
    if (rank == special)
        am_comm_abort(world, NULL);
    settle_and_meet(begin);
    if (rank == special)
        sleep_for(LONG_WAIT);
    shrink_and_leave(world, sim.size);
}

static void run_status_query(int rank, am_comm *world)
{
    am_call barrier = {sizeof barrier, AM_BARRIER, .timeout = 1};
    CHECK_OK(am_barrier(world));
    settle_and_meet(begin);
    if (rank != special) {
        CHECK_STATUS(am_run(world, &barrier), AM_ERR_TIMEOUT);
        CHECK_SAYS(world, "rank %d", special);
        ended = sim_now;
    }
    settle_and_meet(end_detection);
    am_comm_destroy(world);
}

static void run_teardown(int rank, am_comm *world)
{
    (void)rank;
    CHECK_OK(am_barrier(world));
    settle_and_meet(begin);
    sleep_for(sim.seed % 2 ? random_between(0, AM__SECOND) : 0);
    am_comm_destroy(world);
    ended = sim_now;
}

static void check_teardown(void)
{
    check_cost("teardown");
}

static int64_t count_lock_tests(void)
{
    int64_t count = 0;
    for (int rank = 0; rank < sim.size; rank++)
        count += sim.ranks[rank].process->lock_tests;
    return count;
}

static void run_idle(int rank, am_comm *world)
{
    if (rank == special) {
        sleep_for(SETTLING_TIME);
        begin();
        int64_t before = count_lock_tests();
        sleep_for(AM__SECOND);
        int64_t lock_tests = count_lock_tests() - before;
        CHECK_BELOW(lock_tests, LOCK_TESTS_PER_RANK_AND_SECOND * sim.size);
        CHECK_EQUAL(total_traffic(CONTROL).messages, messages_before);
    }
    CHECK_OK(am_barrier(world));
    am_comm_destroy(world);
}

static void start_with(void (*run)(int rank, am_comm *world), int ranks_per_host)
{
    network = (struct network){LATENCY, LATENCY, BANDWIDTH, BANDWIDTH, 4 << 20, false};
    special = random_rank();
    sim.ranks[special].is_touched = true;
    place_in_blocks(ranks_per_host);
    tell(", rank %d is special", special);
    start_ranks(run);
}

static void start_death(void)
{
    start_with(run_death, 1);
}

static void start_power_loss(void)
{
    start_with(run_power_loss, 1);
}

static void start_abort(void)
{
    start_with(run_abort, 1);
}

static void start_late_shrink(void)
{
    start_with(run_late_shrink, 1);
}

static void start_status_query(void)
{
    start_with(run_status_query, 1);
}

static void start_teardown(void)
{
    start_with(run_teardown, 1);
}

static void start_idle(void)
{
    start_with(run_idle, sim.size < 64 ? sim.size : 64);
}

const struct program death_cost_program = {"death-cost", 1, 0, start_death, NULL};
const struct program power_cost_program = {"power-loss-cost", 1, 0, start_power_loss, NULL};
const struct program abort_cost_program = {"abort-cost", 1, 0, start_abort, NULL};
const struct program late_cost_program = {"late-shrink-cost", 1, 0, start_late_shrink, NULL};
const struct program query_cost_program = {"status-query-cost", 1, 0, start_status_query, NULL};
const struct program teardown_cost_program = {"teardown-cost", 1, 0, start_teardown,
                                              check_teardown};
const struct program idle_cost_program = {"idle-cost", 1, 0, start_idle, NULL};
