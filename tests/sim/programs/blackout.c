/* All hosts lose their routes for so long that each has a coordinator of its own. When the network
 * is back, these must not each connect to every rank. */
#include "sim/job.h"
#include "sim/programs/programs.h"

enum { RANKS_PER_HOST = 4 };

static struct traffic before;

static void heal(void *cut)
{
    end_cut(cut);
    before = total_traffic(CONTROL);
}

static void plan(void)
{
    static struct cut cut = {.kind = NO_ROUTE};
    for (int host = 0; host < sim.host_count; host++) {
        cut.from[host] = cut.to[host] = true;
        touch_host(host);
    }
    begin_cut(&cut);
    call_at(sim_now + random_between(11 * AM__SECOND, 13 * AM__SECOND), heal, &cut);
}

static void check_cost(void)
{
    struct traffic after = total_traffic(CONTROL);
    tell("; then %d sockets and %d messages", (int)(after.sockets - before.sockets),
         (int)(after.messages - before.messages));
    CHECK_BELOW(after.sockets - before.sockets, 8 * sim.size * ceil_log2(sim.size));
}

static void run_rank(int rank, am_comm *world)
{
    am_comm *shrunk;
    (void)rank;
    meet(plan);
    CHECK_STATUS(am_barrier(world), AM_ERR_UNREACHABLE);
    CHECK_OK(am_comm_shrink(world, 30, &shrunk, NULL));
    CHECK_EQUAL(am_size(shrunk), sim.size);
    meet(check_cost);
    am_comm_destroy(shrunk);
    am_comm_destroy(world);
}

static void start(void)
{
    place_in_blocks(RANKS_PER_HOST);
    start_ranks(run_rank);
}

const struct program blackout_program = {"blackout", 0, 0, start, NULL};
