#include "random/groups.h"

int random_slot(const struct state *state, struct rng *rng)
{
    int slot;
    do
        slot = random_below(rng, SLOTS);
    while (!state->groups[slot].used);
    return slot;
}

static void destroy_split(struct state *state, int slot)
{
    am_comm_destroy(state->groups[slot].comm);
    state->groups[slot] = (struct group){0};
}

static void destroy_mesh(struct state *state)
{
    am_place_destroy(state->place);
    state->place = NULL;
    for (int slot = TP; slot <= DP; slot++)
        state->groups[slot] = (struct group){0};
}

static void free_memory(struct group *group)
{
    am_free(group->comm, group->memory.base);
    group->memory = (struct arena){0};
}

void destroy_groups(struct state *state)
{
    destroy_mesh(state);
    for (int slot = FIRST_SPLIT; slot < SLOTS; slot++)
        destroy_split(state, slot);
    free_memory(&state->groups[WORLD]);
}

static int random_divisor(struct rng *rng, int number)
{
    int divisor;
    do
        divisor = 1 + random_below(rng, number);
    while (number % divisor);
    return divisor;
}

/* The ranks along an axis lie `stride` apart in the world. */
static void add_axis(struct state *state, int slot, am_comm *comm, int stride, int length)
{
    const struct group *world = &state->groups[WORLD];
    struct group *group = &state->groups[slot];
    int rank = am_rank(world->comm), first = rank - rank / stride % length * stride;
    *group = (struct group){.used = true, .comm = comm, .size = length};
    for (int index = 0; index < length; index++)
        group->ranks[index] = world->ranks[first + index * stride];
    check_membership(state, group);
}

void step_mesh(struct state *state, struct rng *rng)
{
    const struct group *world = &state->groups[WORLD];
    int tp = random_divisor(rng, world->size), pp = random_divisor(rng, world->size / tp);
    am_mesh mesh = {sizeof mesh, .tp = tp, .pp = pp, .dp = world->size / tp / pp};
    note(state, "mesh", WORLD);
    destroy_mesh(state);
    if (!succeeded(state, world, am_place_init(world->comm, &mesh, &state->place)))
        return;
    add_axis(state, TP, state->place->tp, 1, tp);
    add_axis(state, PP, state->place->pp, tp, pp);
    add_axis(state, DP, state->place->dp, tp * pp, mesh.dp);
}

/* Colours as programs choose them: small, and mostly by rank. */
static void random_colors(struct rng *rng, int size, int *colors, int *keys)
{
    enum { BLOCKS, STRIDES, ANY, ALL, PATTERNS } pattern = random_below(rng, PATTERNS);
    int width = 2 + random_below(rng, 3), direction = random_below(rng, 3) - 1;
    bool shuffled = one_in(rng, 4);
    for (int rank = 0; rank < size; rank++) {
        colors[rank] = pattern == BLOCKS    ? rank / width
                       : pattern == STRIDES ? rank % width
                       : pattern == ANY     ? AM_NO_COLOR + random_below(rng, width + 1)
                                            : 0;
        keys[rank] = shuffled ? random_below(rng, 4) : direction * rank;
    }
}

static void list_members(struct group *group, const struct group *parent, const int *colors,
                         const int *keys)
{
    int color = colors[am_rank(parent->comm)];
    for (int key = -MOST_JOB_RANKS; key <= MOST_JOB_RANKS; key++)
        for (int rank = 0; rank < parent->size; rank++)
            if (colors[rank] == color && keys[rank] == key)
                group->ranks[group->size++] = parent->ranks[rank];
}

static int gather_through(const void *in, void *out, size_t bytes, void *comm)
{
    return am_all_gather(comm, in, out, bytes, AM_U8);
}

/* Joining has no answer to a death but its timeout, so no loss may be under way. */
static bool can_join(const struct state *state)
{
    const struct fault *loss = state->loss;
    return state->config->placement != THREADS && !state->config->ucx &&
           (!loss || (loss->step > state->step && !loss->in_shrink));
}

/* Replaces a split by the same ranks, joined by themselves as PyTorch's groups are. */
static void join_within(const struct state *state, const struct group *parent, struct group *group)
{
    const struct job_config *config = state->config;
    am_comm *split = group->comm;
    int ranks[MOST_JOB_RANKS];
    for (int rank = 0; rank < group->size; rank++)
        ranks[rank] = rank_in(parent, group->ranks[rank]);
    am_options options = {sizeof options,
                          am_rank(split),
                          group->size,
                          .timeout = AM_FOREVER,
                          .spin = AM_NO_SPIN,
                          .chunk_bytes = config->chunk_bytes,
                          .progress_thread = config->progress_thread,
                          .link = config->placement == LOOPBACK ? "tcp" : NULL,
                          .all_gather = gather_through,
                          .context = split,
                          .parent = parent->comm,
                          .parent_ranks = ranks};
    CHECK_OK(am_comm_init(&options, &group->comm));
    am_comm_destroy(split);
}

/* The new group may take the slot of its parent, and so outlive it. */
void step_split(struct state *state, struct rng *rng)
{
    int from = one_in(rng, 2) ? WORLD : random_slot(state, rng);
    int slot = FIRST_SPLIT + random_below(rng, SLOTS - FIRST_SPLIT);
    int colors[MOST_JOB_RANKS] = {0}, keys[MOST_JOB_RANKS] = {0};
    random_colors(rng, state->config->size, colors, keys);
    const struct group *parent = &state->groups[from];
    struct group group = {.used = true};
    bool joins = one_in(rng, 5) && can_join(state), is_named = one_in(rng, 2);
    note(state, joins ? "joining within a parent" : "split", from);
    if (parent->comm) {
        int rank = am_rank(parent->comm);
        if (!succeeded(state, parent,
                       am_comm_split(parent->comm, colors[rank], keys[rank], &group.comm)))
            return;
        CHECK((group.comm == NULL) == (colors[rank] == AM_NO_COLOR));
    }
    if (group.comm) {
        list_members(&group, parent, colors, keys);
        if (joins)
            join_within(state, parent, &group);
        if (is_named)
            CHECK_OK(am_comm_set_name(group.comm, "part"));
        check_membership(state, &group);
    }
    destroy_split(state, slot);
    state->groups[slot] = group;
    if (joins) /* so that the rank that is to be lost waits for all joining */
        succeeded(state, &state->groups[WORLD], am_barrier(state->groups[WORLD].comm));
}

void step_destroy(struct state *state, struct rng *rng)
{
    int slot = random_slot(state, rng);
    note(state, "destroy", slot);
    if (slot >= FIRST_SPLIT)
        destroy_split(state, slot);
    else if (slot != WORLD)
        destroy_mesh(state);
}

void step_allocate(struct state *state, struct rng *rng)
{
    int slot = one_in(rng, 2) ? WORLD : random_slot(state, rng);
    struct group *group = &state->groups[slot];
    size_t bytes =
        (size_t)state->config->large_bytes * (one_in(rng, 4) ? 21 : 2) + 1000 * (size_t)state->rank;
    void *memory;
    if (!group->comm)
        return;
    note(state, "am_alloc", slot);
    free_memory(group);
    if (!succeeded(state, group, am_alloc(group->comm, bytes, &memory)))
        return;
    group->memory = (struct arena){memory, bytes};
    CHECK(group->memory.base[0] == 0);
    CHECK_BYTES(group->memory.base + 1, memory, bytes - 1); /* so all of it is zero */
    state->results++;
}
