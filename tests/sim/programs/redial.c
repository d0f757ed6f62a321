/* An outage ends just as the dials that began in it give up. The job may fail or go on, but a
 * connection that nobody dials any more must not leave it waiting. */
#include "sim/programs/cuts.h"
#include "sim/programs/programs.h"
#include "sim/programs/work.h"

static int64_t began;

static void plan(void)
{
    began = sim_now;
    plan_cut(random_loss(), began, random_between(6100 * AM__MILLISECOND, 6600 * AM__MILLISECOND));
}

static void run_rank(int rank, am_comm *world)
{
    (void)rank;
    meet(plan);
    sleep_for(random_below(&sim_rng, 2) * AM__SECOND); /* so that some dials outlast others */
    am_status status = AM_OK;
    for (int round = 0; round < 4 && status == AM_OK; round++)
        status = work_one_round(world, whole_job(), round, &(bool){false});
    CHECK(status != AM_ERR_TIMEOUT);
    CHECK(status == AM_OK || sim_now - began < 2 * CUT_BOUND);
    am_comm_destroy(world);
}

static void start(void)
{
    place_at_random();
    start_ranks(run_rank);
}

const struct program redial_program = {"redial", 1, 0, start, NULL};
