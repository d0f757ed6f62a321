/* Some ranks are stopped or absent while the others wait in a collective. That must fail at the
 * deadline, and blame those ranks alone. */
#include "sim/programs/programs.h"
#include "sim/programs/work.h"

enum { MOST_CULPRITS = 2 };

static int culprits[MOST_CULPRITS], rounds_before;
static int64_t timeout, began;

static void begin(void)
{
    began = sim_now;
}

static void stay_away(int rank)
{
    int64_t length = timeout + 2 * AM__SECOND;
    note_place(rank, "away");
    if (one_in(&sim_rng, 2)) {
        sleep_for(length);
        return;
    }
    call_at(sim_now + length, resume_process, current->process);
    stop_process(current->process);
}

static void wait_in_vain(int rank, am_comm *world)
{
    uint64_t word = 0;
    am_tensor tensor = am_vector(&word, 1, AM_U64);
    am_call call = {sizeof call, sim.seed % 2 ? AM_BARRIER : AM_ALL_REDUCE,
                    .timeout = in_seconds(timeout)};
    if (call.kind == AM_ALL_REDUCE)
        call.in = call.out = tensor;
    note_place(rank, "waiting");
    CHECK_STATUS(am_run(world, &call), AM_ERR_TIMEOUT);
    CHECK(sim_now - began >= timeout);
    /* Until the first connections are made, the call counts as making progress. */
    CHECK_BELOW(in_seconds(sim_now - began - timeout),
                in_seconds(DEADLINE_SLACK + 2 * SHORTEST_SLEEP + 50 * network.most_latency));
    if (!names_rank(am_error(world), culprits[0]) && !names_rank(am_error(world), culprits[1]))
        check_failed(HERE, "the error names no culprit: %s", am_error(world));
    check_blame(world, whole_job());
}

static void run_rank(int rank, am_comm *world)
{
    for (int round = 0; round < rounds_before; round++)
        CHECK_OK(work_one_round(world, whole_job(), round, &(bool){false}));
    meet(begin);
    if (sim.ranks[rank].is_touched)
        stay_away(rank);
    else
        wait_in_vain(rank, world);
    meet(NULL);
    am_comm_destroy(world);
}

static void start(void)
{
    timeout = sim.size <= 8 && one_in(&sim_rng, 20)
                  ? 600 * AM__SECOND
                  : random_magnitude(500 * AM__MILLISECOND, 20 * AM__SECOND);
    rounds_before = random_below(&sim_rng, 3);
    culprits[0] = random_rank();
    culprits[1] = sim.size > 2 && one_in(&sim_rng, 3) ? random_rank() : culprits[0];
    sim.ranks[culprits[0]].is_touched = sim.ranks[culprits[1]].is_touched = true;
    place_at_random();
    tell("; ranks %d and %d miss a deadline of %.3f s", culprits[0], culprits[1],
         in_seconds(timeout));
    start_ranks(run_rank);
}

const struct program deadline_program = {"deadline", 5, 0, start, NULL};
