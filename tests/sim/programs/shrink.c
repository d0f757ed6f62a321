/* A rank is killed. In the shrink that follows, others are killed or stopped at any point, or come
 * late. The job must recover. */
#include "sim/programs/programs.h"
#include "sim/programs/recovery.h"

enum { MOST_FAULTS = 4 };

static enum fate { NONE, KILLED, LATE, TOO_LATE, PAUSED, STALLED } fates[AM_MAX_RANKS];
static int first_victim;
static int64_t first_death;

static void plan(void)
{
    static const enum fate choices[] = {KILLED, KILLED, KILLED,   KILLED, KILLED, KILLED,
                                        LATE,   LATE,   TOO_LATE, PAUSED, STALLED};
    static const char *const verbs[] = {
        "", "is killed in", "is late for", "is too late for", "pauses in", "stalls in"};
    first_victim = random_rank();
    first_death = recovery.calm = sim_now + random_magnitude(1, 20 * AM__MILLISECOND);
    recovery.pause_between_rounds = (first_death - sim_now) / 2;
    sim.ranks[first_victim].is_touched = true;
    call_at(first_death, kill_process, sim.ranks[first_victim].process);
    tell("; at %.4f s rank %d is killed", in_seconds(first_death), first_victim);
    bool takes_lowest = one_in(&sim_rng, 3);
    for (int i = 0, count = 1 + random_below(&sim_rng, MOST_FAULTS); i < count && i < sim.size;
         i++) {
        int rank = takes_lowest ? i : random_rank();
        if (rank == first_victim || fates[rank])
            continue;
        fates[rank] = choices[random_below(&sim_rng, COUNT(choices))];
        sim.ranks[rank].is_touched = fates[rank] != LATE && fates[rank] != PAUSED;
        tell("; rank %d %s the shrink", rank, verbs[fates[rank]]);
    }
}

static void check_error(int rank, am_comm *world, am_status status, int64_t entered)
{
    (void)rank;
    bool names_the_dead = false;
    for (int other = 0; other < sim.size; other++)
        names_the_dead |=
            sim.ranks[other].process->was_killed && names_rank(am_error(world), other);
    if ((status != AM_ERR_DEAD && status != AM_ERR_UNREACHABLE) || !names_the_dead)
        check_failed(HERE, "the death is not named: %s: %s", am_status_name(status),
                     am_error(world));
    CHECK_BELOW(in_seconds(sim_now - later(entered, first_death)), in_seconds(KILL_BOUND));
}

static void before_shrink(int rank)
{
    struct process *process = current->process;
    int64_t briefly = random_magnitude(AM__MILLISECOND, recovery.patience / 2);
    int64_t too_long = recovery.patience + random_between(-AM__SECOND, 15 * AM__SECOND);
    int64_t soon = sim_now + random_magnitude(1, 20 * network.most_latency);
    enum fate fate = fates[rank];
    if (fate == KILLED && one_in(&sim_rng, 2))
        process->calls_until_fault =
            random_between(1, random_magnitude(1, 200 + 100 * ceil_log2(sim.size)));
    else if (fate == KILLED)
        call_at(soon, kill_process, process);
    if (fate == TOO_LATE || fate == STALLED)
        recovery.calm = later(recovery.calm, soon + too_long);
    if (fate == PAUSED || fate == STALLED) {
        call_at(soon, stop_process, process);
        call_at(soon + (fate == PAUSED ? briefly : too_long), resume_process, process);
    }
    if (fate == LATE || fate == TOO_LATE)
        sleep_for(fate == LATE ? briefly : too_long);
}

static void after_shrink(int rank)
{
    if (fates[rank] == KILLED)
        kill_process(current->process);
}

static void start(void)
{
    recovery = (struct recovery){plan, before_shrink, after_shrink, check_error,
                                 .patience = random_between(5 * AM__SECOND, 12 * AM__SECOND)};
    if (sim.size <= 64 && one_in(&sim_rng, 8))
        place_in_blocks(sim.size);
    else
        place_at_random();
    start_ranks(run_recovering_rank);
}

const struct program shrink_program = {"shrink", 50, 0, start, check_recovery};
