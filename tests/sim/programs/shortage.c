/* A host runs out of ports, or a process out of descriptors, for good. The error must say so, and
 * no peer may be blamed. */
#include <errno.h>

#include "sim/programs/programs.h"
#include "sim/programs/work.h"

enum { ROUNDS = 6 };

static int error;

static void plan(void)
{
    int rank = random_rank();
    struct process *process = sim.ranks[rank].process;
    error = one_in(&sim_rng, 2) ? EMFILE : EADDRNOTAVAIL;
    *(error == EMFILE ? &process->no_descriptors_until : &process->host->no_ports_until) =
        AM__NEVER;
    touch_host(sim.ranks[rank].host);
    tell("; from %.4f s rank %d has no %s", in_seconds(sim_now), rank,
         error == EMFILE ? "descriptors" : "ports");
}

static void run_rank(int rank, am_comm *world)
{
    sleep_for(AM__SECOND); /* for the control connections, without which no news travels */
    meet(plan);
    note_place(rank, "the shortage");
    am_status status = AM_OK;
    for (int round = 0; round < ROUNDS && status == AM_OK; round++) {
        int64_t entered = sim_now;
        status = work_one_round(world, whole_job(), round, &(bool){false});
        CHECK_BELOW(in_seconds(sim_now - entered), in_seconds(CUT_BOUND));
    }
    if (status != AM_OK) { /* the rounds may need no new connection of that rank's */
        if (status != AM_ERR_SYSTEM ||
            !strstr(am_error(world), error == EMFILE ? strerror(EMFILE) : "port"))
            check_failed(HERE, "the shortage is not named: %s: %s", am_status_name(status),
                         am_error(world));
    }
    check_blame(world, whole_job());
    meet(NULL);
    am_comm_destroy(world);
}

static void start(void)
{
    place_at_random();
    start_ranks(run_rank);
}

const struct program shortage_program = {"shortage", 3, 0, start, NULL};
