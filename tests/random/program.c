/* While a rank that the config loses is still there, all ranks take steps until a call fails. They
 * then shrink, and go on. After the last loss they take a set number of steps, none of which may
 * fail, and part with a last burst of sends. */
#include "random/program.h"

#include <stdlib.h>

#include "random/groups.h"
#include "random/operations.h"
#include "random/request_forms.h"
#include "random/steps.h"
#include "support/message.h"

/* Only the calls that wait for a stalled rank have a deadline, so a busy machine fails no other. */
static const double stall_deadline = 1;
/* A shrink waits out all of its time for a stalled rank, and none of it for one that is gone. */
static const double shrink_after_stall = 3, shrink_after_exit = 30;
static const double poll_seconds = 2e-3;

static const struct fault *next_loss(const struct state *state)
{
    for (int i = 0; i < state->config->loss_count; i++)
        if (rank_in(&state->groups[WORLD], state->config->losses[i].rank) >= 0)
            return &state->config->losses[i];
    return NULL;
}

static void inject_once(struct state *state, const struct fault *loss)
{
    if (loss->rank != state->rank || state->is_victim)
        return;
    state->is_victim = true;
    if (loss->kind != LEAVE) {
        state->driver->inject(state->rank, loss);
        return;
    }
    state->failed = true;
    abort_groups(state);
}

static bool barrier(struct state *state, double timeout)
{
    const struct group *world = &state->groups[WORLD];
    return succeeded(state, world, am_run(world->comm, CALL(AM_BARRIER, .timeout = timeout)));
}

/* A rank that is through the second barrier knows that all others now have deadlines. */
static void run_into_stall(struct state *state)
{
    note(state, "calls with a deadline", WORLD);
    if (!barrier(state, 0) || !barrier(state, stall_deadline))
        return;
    inject_once(state, state->loss);
    for (struct rng rng = step_rng(state); !state->failed;) {
        struct invocation invocation = begin_invocation(state, WORLD, random_bits(&rng), 0);
        invocation.timeout = stall_deadline;
        run_operation(&invocation, random_general_call(&rng));
    }
    if (!state->is_victim)
        CHECK_SAYS(state->groups[WORLD].comm, "rank %d", state->loss->rank);
}

/* Pause number i comes after i shrinks, or after the last. */
static void inject_pauses(const struct state *state)
{
    for (int i = 0; i < state->config->pause_count; i++) {
        const struct fault *pause = &state->config->pauses[i];
        if (pause->rank == state->rank && pause->step == state->step &&
            (state->shrinks == i || (state->shrinks < i && !state->loss)))
            state->driver->inject(state->rank, pause);
    }
}

static void take_steps(struct state *state)
{
    const struct fault *loss = state->loss;
    for (state->step = 0; !state->failed && (loss || state->step < state->config->steps);
         state->step++) {
        inject_pauses(state);
        if (loss && loss->step == state->step && loss->kind == STALL)
            run_into_stall(state);
        else if (loss && loss->step == state->step)
            inject_once(state, loss);
        if (!state->failed)
            take_step(state);
    }
}

/* Whatever told this rank first, the world must come to name the dead rank. */
static void await_death(struct state *state)
{
    const struct group *world = &state->groups[WORLD];
    am_status status;
    note(state, "waiting for news of the death", WORLD);
    while ((status = am_comm_check(world->comm)) == AM_OK)
        state->driver->sleep(poll_seconds);
    succeeded(state, world, status);
}

/* Ranks disagree about the layer in which the failure came. */
static void discard_layers(am_comm *comm)
{
    void *rows;
    size_t bytes;
    CHECK_OK(am_trace_export(comm, &rows, &bytes));
    free(rows);
}

/* The lost rank must be gone, and no other but one that was killed meanwhile. */
static struct group check_survivors(const struct state *state, am_comm *comm, const int *former)
{
    const struct group *world = &state->groups[WORLD];
    struct group survivors = {.used = true, .comm = comm};
    for (int rank = 0; rank < world->size; rank++) {
        const struct fault *loss = loss_of(state->config, world->ranks[rank]);
        bool stays = survivors.size < am_size(comm) && former[survivors.size] == rank;
        bool may_be_dead = loss == state->loss + 1 && loss->in_shrink;
        if (stays == (loss == state->loss) && !may_be_dead)
            check_failed(HERE, "the shrink has %s rank %d", stays ? "kept" : "left out", rank);
        if (stays)
            survivors.ranks[survivors.size++] = world->ranks[rank];
    }
    check_membership(state, &survivors);
    return survivors;
}

/* False if this rank is the one that is lost. */
static bool shrink(struct state *state)
{
    struct group *world = &state->groups[WORLD];
    const struct fault *loss = state->loss, *next = loss + 1;
    int former[MOST_JOB_RANKS];
    am_comm *comm;
    if (loss->kind == LEAVE && state->is_victim)
        return false;
    if (loss->kind == KILL)
        await_death(state);
    if (next < state->config->losses + state->config->loss_count && next->in_shrink)
        inject_once(state, next);
    note(state, "shrink", WORLD);
    double patience = loss->kind == STALL ? shrink_after_stall : shrink_after_exit;
    am_status status = am_comm_shrink(world->comm, patience, &comm, former);
    if (status != (loss->rank == state->rank ? AM_ERR_EXCLUDED : AM_OK))
        check_failed(HERE, "the shrink gave %s: %s", am_status_name(status), am_error(world->comm));
    if (status != AM_OK)
        return false;
    struct group survivors = check_survivors(state, comm, former);
    if (loss->kind == STALL)
        state->driver->resume(loss->rank);
    destroy_groups(state);
    am_comm_destroy(world->comm);
    *world = survivors;
    state->standing.request = NULL;
    state->shrinks++;
    state->failed = false;
    state->loss = next_loss(state);
    if (state->config->tracing != NO_TRACE)
        discard_layers(comm);
    return true;
}

/* An overflow block stays mapped until a send finds its ring free again, and has been received. The
 * first round empties the rings. */
static void leave_overflow_blocks(struct state *state)
{
    const struct group *world = &state->groups[WORLD];
    int rank = am_rank(world->comm), size = world->size;
    for (int round = 0; round < 2 && barrier(state, 0); round++)
        for (int hops = 0; hops < size; hops++)
            succeeded(state, world,
                      am_send_recv(world->comm, NULL, 0, (rank + hops) % size, 0, NULL, 0,
                                   (rank + size - hops) % size, 0, AM_U8, NULL));
}

static void measure_memory(struct state *state)
{
    note(state, "measuring memory", WORLD);
    if (state->driver->measure_memory && state->step) /* not at the start */
        leave_overflow_blocks(state);
    if (!barrier(state, 0))
        return;
    if (state->driver->measure_memory)
        state->driver->measure_memory();
    barrier(state, 0);
}

/* All ranks but one send to that one and end, and it comes late for their messages. Returns whether
 * this rank has sent. Some release their sends, and so leave the waiting to the destroy. */
static bool send_last_messages(struct state *state)
{
    const struct group *world = &state->groups[WORLD];
    struct rng rng = step_rng(state);
    int rank = am_rank(world->comm), receiver = random_below(&rng, world->size);
    double lateness = 1e-3 * random_below(&rng, 50);
    note(state, "the last messages", WORLD);
    if (rank == receiver)
        state->driver->sleep(lateness);
    for (int sender = 0; sender < world->size; sender++) {
        int count = sender == receiver ? 0 : 1 + random_below(&rng, 24),
            longest = 16 << random_below(&rng, 12);
        bool releases = one_in(&rng, 3);
        for (int i = 0; i < count; i++) {
            size_t bytes = (size_t)random_below(&rng, longest);
            uint64_t seed = random_bits(&rng);
            if (rank != sender && rank != receiver)
                continue;
            struct message message = rank == sender ? message_to(receiver, 0, bytes, seed)
                                                    : message_from(sender, 0, bytes, seed);
            if (rank == sender && releases) {
                send_and_forget(world->comm, message);
                continue;
            }
            succeeded(state, world, am_run(world->comm, &message.call));
            message_verify(message);
            state->results += rank == receiver;
        }
    }
    return rank != receiver;
}

struct outcome run_program(const struct job_config *config, const struct driver *driver,
                           am_comm *world)
{
    struct state state = {config, driver, .rank = am_rank(world)};
    struct outcome outcome = {0};
    state.groups[WORLD] = (struct group){.used = true, .comm = world, .size = config->size};
    for (int rank = 0; rank < config->size; rank++)
        state.groups[WORLD].ranks[rank] = rank;
    check_membership(&state, &state.groups[WORLD]);
    state.loss = next_loss(&state);
    if (config->tracing == TRACE_IN_MEMORY)
        CHECK_OK(am_trace_start(world, 0));
    measure_memory(&state);
    do
        take_steps(&state);
    while (state.failed && shrink(&state));
    destroy_groups(&state);
    if (!state.failed) {
        measure_memory(&state);
        /* Half of the senders stay, to be checked for leaks. */
        outcome.exits_at_once = send_last_messages(&state) && (config->seed + state.rank) % 2;
    }
    note(&state, "the last destroy", WORLD);
    am_comm_destroy(state.groups[WORLD].comm);
    outcome.results = state.results;
    outcome.shrinks = state.shrinks;
    return outcome;
}
