/* The network fails for longer than the bound or for good, a firewall refuses or resets
 * connections, or a host loses power. The job must recover. */
#include "sim/kernel/tcp.h"
#include "sim/programs/cuts.h"
#include "sim/programs/programs.h"
#include "sim/programs/recovery.h"

static int64_t last_start;

static void plan_random_cut(int64_t start)
{
    bool lasts = !recovery.lasting_cut && one_in(&sim_rng, 3);
    int64_t length = lasts ? AM__NEVER : random_between(AM__SECOND, 25 * AM__SECOND);
    const struct cut *cut =
        plan_cut(!lasts && one_in(&sim_rng, 6) ? REFUSES : random_loss(), start, length);
    if (lasts)
        recovery.lasting_cut = cut;
    else
        recovery.calm = later(recovery.calm, start + length);
    for (int rank = 0; rank < sim.size; rank++)
        sim.ranks[rank].is_touched |=
            cut->from[sim.ranks[rank].host] || cut->to[sim.ranks[rank].host];
}

static void reset_connections(void *subject)
{
    struct job_rank *const *pair = subject;
    tcp_reset_between(pair[0]->process, pair[1]->process, 1 + random_below(&sim_rng, 2));
}

static void plan_reset(int64_t start)
{
    struct job_rank **pair = allocate(2 * sizeof(struct job_rank *));
    int one = random_rank(), other = (one + (int)random_magnitude(1, sim.size - 1)) % sim.size;
    pair[0] = &sim.ranks[one];
    pair[1] = &sim.ranks[other];
    pair[0]->is_touched = pair[1]->is_touched = true;
    call_at(start, reset_connections, pair);
    tell("; at %.4f s connections between ranks %d and %d are reset", in_seconds(start), one,
         other);
}

static void plan_death(int64_t start, bool of_host)
{
    int rank = random_rank();
    struct job_rank *victim = &sim.ranks[rank];
    victim->is_touched = true;
    if (of_host)
        touch_host(victim->host);
    call_at(start, of_host ? remove_host : kill_process,
            of_host ? (void *)&hosts[victim->host] : victim->process);
    tell("; at %.4f s rank %d %s", in_seconds(start), rank,
         of_host ? "loses its host" : "is killed");
}

/* A later fault often falls into the shrink that the one before it causes. */
static void plan(void)
{
    int64_t start = sim_now + random_magnitude(1, 3 * AM__SECOND);
    for (int left = one_in(&sim_rng, 2) ? 1 : 2 + random_below(&sim_rng, 2); left > 0; left--) {
        int choice = random_below(&sim_rng, 10);
        if (choice < 6)
            plan_random_cut(start);
        else if (choice == 6)
            plan_reset(start);
        else
            plan_death(start, choice == 7);
        recovery.calm = later(recovery.calm, last_start = start);
        start += random_between(0, choice < 6 || choice == 7 ? CUT_BOUND : KILL_BOUND);
    }
    recovery.calm += CUT_BOUND;
    recovery.pause_between_rounds = 6 * AM__SECOND;
}

static void check_error(int rank, am_comm *world, am_status status, int64_t entered)
{
    (void)rank;
    /* A rank that was cut off may hear first that the others have begun to shrink, or have left. */
    if (status != AM_ERR_UNREACHABLE && status != AM_ERR_DEAD && status != AM_ERR_ABORTED &&
        status != AM_ERR_LEFT)
        check_failed(HERE, "no fault explains %s: %s", am_status_name(status), am_error(world));
    /* The round may first have waited for a rank that paused. */
    CHECK_BELOW(in_seconds(sim_now - later(entered + recovery.pause_between_rounds, last_start)),
                in_seconds(CUT_BOUND));
}

static void start(void)
{
    recovery = (struct recovery){plan, .check_error = check_error, .patience = 30 * AM__SECOND};
    place_at_random();
    start_ranks(run_recovering_rank);
}

const struct program partition_program = {"partition", 10, 0, start, check_recovery};

/* While the first connections are in their handshakes, or carry their first bytes. */
static void plan_early_reset(void)
{
    last_start = sim_now + random_between(0, 8 * network.most_latency);
    plan_reset(last_start);
    recovery.calm = last_start + CUT_BOUND;
    recovery.pause_between_rounds = 6 * AM__SECOND;
}

static void start_with_reset(void)
{
    start();
    recovery.plan = plan_early_reset;
}

const struct program reset_program = {"early-reset", 2, 0, start_with_reset, check_recovery};
