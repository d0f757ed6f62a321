/* One rank is cut off while the others shrink. The network returns as they leave, so that all it
 * hears of them is their goodbyes. It must not take those for proof that nobody has gone on. */
#include "sim/job.h"
#include "sim/programs/programs.h"

static struct cut cut;

static void plan(void)
{
    cut.kind = DROPS; /* so that their own dials keep them listening as they leave */
    cut.from[sim.size - 1] = true;
    for (int host = 0; host < sim.size - 1; host++)
        cut.to[host] = true;
    begin_cut(&cut);
}

static void run_rank(int rank, am_comm *world)
{
    static int64_t end;
    am_comm *shrunk = NULL;
    meet(plan);
    CHECK(am_barrier(world) != AM_OK);
    am_status status = am_comm_shrink(world, 30, &shrunk, NULL);
    CHECK_STATUS(status, rank == sim.size - 1 ? AM_ERR_EXCLUDED : AM_OK);
    am_comm_destroy(world);
    if (!end) {
        end = sim_now + random_between(0, 2 * AM__SECOND);
        call_at(end, end_cut, &cut);
    }
    sleep_for(later(end - sim_now, 0));
    am_comm_destroy(shrunk);
}

static void start(void)
{
    sim.size += sim.size == 2; /* one of two is no majority */
    place_in_blocks(1);
    start_ranks(run_rank);
}

const struct program straggler_program = {"straggler", 1, 0, start, NULL};
