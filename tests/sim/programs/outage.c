/* Ranks work through a trouble that ends within the bound for a cut link. Nothing may fail. */
#include "sim/programs/cuts.h"
#include "sim/programs/programs.h"
#include "sim/programs/work.h"

/* From the first keep-alive probe to the last. */
#define LONGEST_OUTAGE (4950 * AM__MILLISECOND)

static int64_t calm, pause_between_rounds;

static void run_out_of_ports(void *host)
{
    ((struct host *)host)->no_ports_until = calm;
}

static void plan(void)
{
    int64_t length = one_in(&sim_rng, 2) ? random_between(1, LONGEST_OUTAGE)
                                         : random_magnitude(AM__MILLISECOND, LONGEST_OUTAGE);
    int64_t start = sim_now + random_magnitude(1, 4 * AM__SECOND) * random_below(&sim_rng, 2);
    calm = start + length;
    pause_between_rounds = (calm - sim_now) / random_between(1, 5);
    if (!one_in(&sim_rng, 8)) {
        plan_cut(random_loss(), start, length);
        return;
    }
    int host = sim.ranks[random_rank()].host;
    call_at(start, run_out_of_ports, &hosts[host]);
    tell("; from %.4f s for %.4f s host %d has no ports", in_seconds(start), in_seconds(length),
         host);
}

static void work_until_calm(am_comm *world, int *round)
{
    for (bool is_over = false; !is_over;
         sleep_for(is_over ? 0 : random_between(0, pause_between_rounds))) {
        is_over = sim_now > calm;
        CHECK_OK(work_one_round(world, whole_job(), (*round)++, &is_over));
    }
}

static void run_rank(int rank, am_comm *world)
{
    int round = 0;
    meet(plan);
    note_place(rank, "the outage");
    work_until_calm(world, &round);
    note_place(rank, "after the outage");
    sleep_for(CUT_BOUND);
    work_until_calm(world, &round);
    check_blame(world, whole_job());
    am_comm_destroy(world);
}

static void start(void)
{
    place_at_random();
    start_ranks(run_rank);
}

const struct program outage_program = {"outage", 10, 0, start, NULL};
