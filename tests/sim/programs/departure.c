/* One rank stays and receives, from any source or from one rank, while the others leave, one by one
 * or all at once. One of them may be killed instead, and hosts may vanish once they are empty. */
#include "sim/programs/programs.h"
#include "sim/programs/work.h"

enum { NOBODY = -1 };

static int stayer, victim, source;
static bool sends, hosts_vanish;
static int64_t departures[AM_MAX_RANKS], last_departure;

static bool sends_to_stayer(int rank)
{
    return sends && rank != stayer && rank != victim && (source == AM_ANY_SOURCE || source == rank);
}

static void plan(void)
{
    enum { AT_ONCE, UPWARD, DOWNWARD, SHUFFLED, ORDERS } order = random_below(&sim_rng, ORDERS);
    int64_t span = order == AT_ONCE ? 0 : random_magnitude(AM__MILLISECOND, 8 * AM__SECOND);
    int64_t first = sim_now + random_magnitude(1, AM__SECOND);
    for (int rank = 0; rank < sim.size; rank++) {
        int turn = order == UPWARD     ? rank
                   : order == DOWNWARD ? sim.size - rank
                                       : random_below(&sim_rng, sim.size);
        departures[rank] = first + span * turn / sim.size;
    }
    tell("; departures from %.4f s to %.4f s", in_seconds(first), in_seconds(first + span));
    if (victim == NOBODY)
        return;
    if (one_in(&sim_rng, 2))
        departures[victim] = first + span + random_magnitude(AM__MILLISECOND, 20 * AM__SECOND);
    tell("; rank %d is killed at %.4f s", victim, in_seconds(departures[victim]));
}

static void leave(int rank, am_comm *world)
{
    uint64_t word = (uint64_t)rank;
    sleep_for(departures[rank] - sim_now);
    if (rank == victim)
        kill_process(current->process);
    note_place(rank, "leaving");
    if (sends_to_stayer(rank) && am_send(world, &word, 1, AM_U64, stayer, 0) != AM_OK &&
        victim == NOBODY && !hosts_vanish)
        check_failed(HERE, "the send has failed: %s", am_error(world));
    last_departure = sim_now;
    am_comm_destroy(world);
    last_departure = sim_now;
    struct process *process = current->process->host->processes;
    while (process && (process == current->process || (process->ended && !process->was_killed)))
        process = process->next;
    if (hosts_vanish && !process)
        call_at(sim_now + random_magnitude(1, AM__SECOND), remove_host, current->process->host);
}

/* A rank that is killed just as all ranks that are connected to it leave may seem to have left. */
static bool may_seem_to_have_left(void)
{
    for (int rank = 0; rank < sim.size; rank++) {
        int64_t ended = sim.ranks[rank].process->ended;
        if (rank != stayer && rank != victim &&
            departures[rank] < departures[victim] + KILL_BOUND &&
            (!ended || ended > departures[victim] - KILL_BOUND))
            return true;
    }
    return false;
}

static void check_end(am_comm *world, am_status status, int missing)
{
    bool is_dead = victim != NOBODY && sim.ranks[victim].process->ended;
    bool needs_victim = victim != NOBODY && (source == AM_ANY_SOURCE || source == victim);
    bool is_right = status == AM_ERR_LEFT
                        ? !missing && (!needs_victim || (is_dead && may_seem_to_have_left()))
                    : status == AM_ERR_UNREACHABLE && hosts_vanish
                        ? true
                        : (status == AM_ERR_DEAD || status == AM_ERR_UNREACHABLE) && is_dead &&
                              names_rank(am_error(world), victim);
    if (!is_right)
        check_failed(HERE, "with %d messages missing, the receive gave %s: %s", missing,
                     am_status_name(status), am_error(world));
    int64_t cause = !is_dead ? last_departure : departures[victim];
    if (status == AM_ERR_LEFT || hosts_vanish || (is_dead && may_seem_to_have_left()))
        cause = later(cause, last_departure);
    CHECK_BELOW(in_seconds(sim_now - cause), in_seconds(!hosts_vanish             ? KILL_BOUND
                                                        : source == AM_ANY_SOURCE ? 2 * CUT_BOUND
                                                                                  : CUT_BOUND));
    if (!hosts_vanish)
        check_blame(world, whole_job());
}

static void stay(am_comm *world)
{
    int missing = 0;
    uint64_t word;
    am_status status;
    for (int rank = 0; rank < sim.size; rank++)
        missing += sends_to_stayer(rank);
    note_place(stayer, "receiving");
    while ((status = am_recv(world, &word, 1, AM_U64, source, 0)) == AM_OK) {
        CHECK(missing-- > 0 && word < (uint64_t)sim.size && sends_to_stayer((int)word));
        sim.report->results++;
    }
    check_end(world, status, missing);
    am_comm_destroy(world);
}

static void run_rank(int rank, am_comm *world)
{
    if (sim.seed % 2)
        CHECK_OK(work_one_round(world, whole_job(), 0, &(bool){false}));
    meet(plan);
    if (rank == stayer)
        stay(world);
    else
        leave(rank, world);
}

static int other_than_stayer(void)
{
    return (stayer + 1 + random_below(&sim_rng, sim.size - 1)) % sim.size;
}

static void start(void)
{
    stayer = random_rank();
    victim = one_in(&sim_rng, 4) ? NOBODY : other_than_stayer();
    source = !one_in(&sim_rng, 3)                      ? AM_ANY_SOURCE
             : victim != NOBODY && one_in(&sim_rng, 2) ? victim
                                                       : other_than_stayer();
    sends = one_in(&sim_rng, 2);
    hosts_vanish = one_in(&sim_rng, 4);
    if (victim != NOBODY)
        sim.ranks[victim].is_touched = true;
    sim.options.timeout = AM_FOREVER;
    place_at_random();
    tell("; rank %d receives from %d%s%s", stayer, source, sends ? ", which sends" : "",
         hosts_vanish ? "; empty hosts vanish" : "");
    start_ranks(run_rank);
}

const struct program departure_program = {"departure", 15, 0, start, NULL};
