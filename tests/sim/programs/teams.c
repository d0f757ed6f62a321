/* Ranks with teams of several levels run collectives, short and long, until one rank is killed or
 * stopped at any point, stays away, or makes another call than the rest. All must blame that rank
 * alone, whether it leads teams or not. After a brief pause, nothing may fail. */
#include "sim/programs/collectives.h"
#include "sim/programs/programs.h"

enum { MOST_ROUNDS = 5, OTHER_ROUND = 1000 };

/* Of docs/failure.md: the ranks of one collective may wait for the status query of the next. */
#define QUERY_TURN (700 * AM__MILLISECOND)

static enum fault { KILLED, STOPPED, PAUSED, ABSENT, MISTAKEN } fault;
static int culprit, faulty_round;
static int64_t timeout, fault_time = AM__NEVER;

static void strike(void *process)
{
    fault_time = sim_now;
    if (fault == KILLED)
        kill_process(process);
    if (fault != KILLED && fault != ABSENT)
        call_at(sim_now + (fault == PAUSED ? timeout / 2 : 2 * timeout + 2 * AM__SECOND),
                resume_process, process);
    if (fault == ABSENT)
        sleep_for(2 * timeout + 2 * AM__SECOND);
    else
        stop_process(process);
}

/* A chain, "rank 1, which waits for rank 2", may lead to the culprit through healthy ranks. */
static void check_named_alone(const char *error)
{
    const char *list = strstr(error, "waited ");
    CHECK(list);
    for (int rank = 0; rank < sim.size && !strstr(list, "which waits"); rank++)
        if (rank != culprit && names_rank(list, rank))
            check_failed(HERE, "rank %d is healthy, but is named: %s", rank, error);
}

static void check_error(am_comm *world, am_status status, int64_t entered)
{
    bool fits = fault == KILLED     ? status == AM_ERR_DEAD || status == AM_ERR_UNREACHABLE
                : fault == MISTAKEN ? status == AM_ERR_MISMATCH
                                    : status == AM_ERR_TIMEOUT && fault != PAUSED;
    if (!fits || fault_time == AM__NEVER || !names_rank(am_error(world), culprit))
        check_failed(HERE, "the fault is not named: %s: %s", am_status_name(status),
                     am_error(world));
    if (status == AM_ERR_TIMEOUT)
        check_named_alone(am_error(world));
    /* A deadline counts from the last progress, and tiles that are under way still make some. */
    int64_t bound = fault == KILLED || fault == MISTAKEN
                        ? KILL_BOUND
                        : timeout + DEADLINE_SLACK + QUERY_TURN + 100 * network.most_latency;
    CHECK_BELOW(in_seconds(sim_now - later(entered, fault_time)), in_seconds(bound));
    check_blame(world, whole_job());
}

/* The call that the culprit makes in a round, after it has prepared its fault. */
static struct collective go_wrong(struct collective call)
{
    struct process *process = current->process;
    if (fault == MISTAKEN) {
        fault_time = sim_now;
        struct collective other = pick_collective(whole_job(), OTHER_ROUND);
        other.in_shared_memory = call.in_shared_memory;
        if (other.kind != call.kind)
            return other;
        call.kind = call.kind == AM_BARRIER ? AM_ALL_REDUCE : call.kind;
        call.count++;
    } else if (fault == ABSENT) {
        strike(process);
    } else {
        process->fault = strike;
        process->calls_until_fault = random_magnitude(1, 200);
    }
    return call;
}

static void run_rank(int rank, am_comm *world)
{
    am_status status = AM_OK;
    meet(NULL);
    for (int round = 0; status == AM_OK; round++) {
        struct collective call = pick_collective(whole_job(), round);
        int64_t entered = sim_now;
        note_place(rank, am_kind_name(call.kind));
        if (rank == culprit && round == faulty_round)
            call = go_wrong(call);
        status = run_collective(world, whole_job(), &call);
        describe("round %d, %zu elements: %s", round, call.count, am_error(world));
        CHECK(status != AM_OK || round < faulty_round || (fault != MISTAKEN && fault != ABSENT));
        if (status != AM_OK && (rank != culprit || fault == PAUSED || fault == MISTAKEN))
            check_error(world, status, entered);
        if (fault == PAUSED && round == MOST_ROUNDS)
            break;
    }
    current->process->calls_until_fault = 0;
    meet(NULL);
    am_comm_destroy(world);
}

static void start(void)
{
    static const char *const verbs[] = {"is killed in", "is stopped in", "pauses in", "misses",
                                        "is mistaken in"};
    static const enum fault choices[] = {KILLED,  KILLED, STOPPED, STOPPED,
                                         STOPPED, PAUSED, ABSENT,  MISTAKEN};
    fault = choices[random_below(&sim_rng, COUNT(choices))];
    faulty_round = random_below(&sim_rng, MOST_ROUNDS);
    timeout = random_magnitude(AM__SECOND, 4 * AM__SECOND);
    sim.options.timeout = in_seconds(timeout);
    sim.options.join_timeout = AM_FOREVER;
    sim.options.chunk_bytes = one_in(&sim_rng, 2) ? 0 : (size_t)random_magnitude(256, 4096);
    place_in_teams(&sim_rng, true);
    culprit = random_rank();
    /* The first rank of a host leads all its teams. */
    for (int rank = one_in(&sim_rng, 3) ? 0 : culprit; rank < culprit; rank++)
        culprit = sim.ranks[rank].host == sim.ranks[culprit].host ? rank : culprit;
    sim.ranks[culprit].is_touched = true;
    tell("; chunks of %zu; a deadline of %.3f s; rank %d %s round %d", sim.options.chunk_bytes,
         in_seconds(timeout), culprit, verbs[fault], faulty_round);
    start_ranks(run_rank);
}

const struct program teams_program = {"teams", 25, 0, start, NULL};
