#include "random/state.h"

static struct rng mix(uint64_t seed, uint64_t more)
{
    return (struct rng){random_bits(&(struct rng){seed}) + more};
}

struct rng step_rng(const struct state *state)
{
    return mix(state->config->seed, (uint64_t)state->shrinks << 32 | (uint64_t)state->step);
}

/* Large tensors reach the algorithms for long vectors. In tiny chunks they would take too long. */
static int random_bytes(struct rng *rng, const struct job_config *config)
{
    bool can_be_large =
        config->chunk_bytes == 0 || config->chunk_bytes > (size_t)config->small_bytes;
    return can_be_large && one_in(rng, SLOW_BUILD ? 24 : 6) ? config->large_bytes
                                                            : config->small_bytes;
}

struct invocation begin_invocation(struct state *state, int slot, uint64_t seed, int number)
{
    struct group *group = &state->groups[slot];
    /* The groups of one slot make different calls, so that crossed traffic shows. */
    struct generator gen = {group->comm, am_rank(group->comm), group->size,
                            .all = mix(seed, (uint64_t)group->ranks[0])};
    gen.turn = random_below(&gen.all, 30);
    gen.own = mix(random_bits(&gen.all), (uint64_t)state->rank);
    gen.bytes = random_bytes(&gen.all, state->config);
    struct arena memory = group->memory.base ? group->memory : state->groups[WORLD].memory;
    size_t part = memory.bytes / MOST_AT_ONCE;
    if (!one_in(&gen.all, 4) && !one_in(&gen.own, 12) && memory.base)
        gen.arena = (struct arena){memory.base + number * part, part};
    return (struct invocation){state, group, gen, 0};
}

void note(const struct state *state, const char *what, int slot)
{
    char where[128];
    snprintf(where, sizeof where, "step %d after %d shrinks: %s in slot %d", state->step,
             state->shrinks, what, slot);
    state->driver->note(state->rank, where);
}

int rank_in(const struct group *group, int job_rank)
{
    for (int rank = 0; rank < group->size; rank++)
        if (group->ranks[rank] == job_rank)
            return rank;
    return -1;
}

void check_membership(const struct state *state, const struct group *group)
{
    CHECK_EQUAL(am_size(group->comm), group->size);
    CHECK_EQUAL(am_rank(group->comm), rank_in(group, state->rank));
}

static bool names_a_killed_rank(const struct job_config *config, const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++) {
        const struct fault *loss = loss_of(config, group->ranks[rank]);
        const char *error = am_error(group->comm);
        char plain[32], renumbered[48];
        snprintf(plain, sizeof plain, "rank %d (pid", group->ranks[rank]);
        snprintf(renumbered, sizeof renumbered, "rank %d (rank %d of ", group->ranks[rank], rank);
        if (loss && loss->kind == KILL &&
            (strstr(error, plain) || (strstr(error, renumbered) && strstr(error, "pid"))))
            return true;
    }
    return false;
}

static bool is_explained(const struct state *state, const struct group *group, am_status status)
{
    if (!state->loss)
        return false;
    if (state->loss->kind == STALL && state->is_victim) /* it wakes to whatever the others left */
        return true;
    switch (status) {
    case AM_ERR_DEAD:
    case AM_ERR_UNREACHABLE:
        return names_a_killed_rank(state->config, group);
    case AM_ERR_TIMEOUT:
        return state->loss->kind == STALL;
    case AM_ERR_ABORTED:
    case AM_ERR_LEFT: /* by a rank that failed first; a kill must reach the world before that */
        return state->loss->kind != KILL || group != &state->groups[WORLD];
    default:
        return false;
    }
}

/* A group that holds a killed rank is spared, as it must fail by itself. */
void abort_groups(struct state *state)
{
    for (const struct group *group = state->groups; group < state->groups + SLOTS; group++)
        if (group->comm && (state->loss->kind != KILL || rank_in(group, state->loss->rank) < 0))
            am_comm_abort(group->comm, "the job is losing a rank");
}

bool succeeded(struct state *state, const struct group *group, am_status status)
{
    if (status == AM_OK)
        return true;
    if (!is_explained(state, group, status))
        check_failed(HERE, "nothing in the config explains %s in slot %d: %s",
                     am_status_name(status), (int)(group - state->groups), am_error(group->comm));
    if (!atomic_exchange(&state->failed, true))
        abort_groups(state);
    return false;
}
