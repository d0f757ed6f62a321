#include "random/steps.h"

#include "random/groups.h"
#include "random/operations.h"

static void run_on(struct state *state, int slot, const struct operation *operation, uint64_t seed,
                   int number)
{
    if (!state->groups[slot].comm)
        return;
    struct turn turn = begin_turn(state, slot, seed, number);
    run_operation(&turn, operation);
}

static void step_operation(struct state *state, struct dice *dice)
{
    int slot = roll_slot(state, dice);
    const struct operation *operation = roll_operation(dice);
    note(state, operation->name, slot);
    run_on(state, slot, operation, roll_bits(dice), 0);
}

struct posted {
    struct turn turn;
    struct scene scene;
    am_request *request;
};

static am_status wait_somehow(struct dice *dice, am_request *request)
{
    bool finished = false;
    am_status status = AM_OK;
    for (int tries = roll(dice, 4); tries > 0 && !finished; tries--)
        status =
            one_in(dice, 2) ? am_test(request, &finished) : am_wait_for(request, 1e-3, &finished);
    return finished ? status : am_wait(request);
}

/* Posts calls on any groups. Each rank waits for them in an order of its own. */
static void step_posted(struct state *state, struct dice *dice)
{
    struct posted calls[MOST_AT_ONCE];
    int count = 0;
    for (int wanted = 2 + roll(dice, MOST_AT_ONCE - 1); wanted > 0; wanted--) {
        int slot = roll_slot(state, dice);
        const struct operation *operation = roll_general_call(dice);
        uint64_t seed = roll_bits(dice);
        if (!state->groups[slot].comm)
            continue;
        note(state, "posted calls, the last", slot);
        struct posted *call = &calls[count];
        call->turn = begin_turn(state, slot, seed, count++);
        operation->prepare(&call->turn.draw, &call->scene);
        call->request = post(call->turn.draw.comm, &call->scene.call);
    }
    int first = count ? roll(&calls[0].turn.draw.own, count) : 0;
    for (int i = 0; i < count; i++) {
        struct posted *call = &calls[(first + i) % count];
        finish_scene(&call->turn, &call->scene, wait_somehow(&call->turn.draw.own, call->request));
    }
}

struct caller {
    struct state *state;
    int slot, number;
    bool only_messages;
    struct dice dice;
};

static void run_caller(void *argument)
{
    struct caller *caller = argument;
    for (int left = 1 + roll(&caller->dice, 3); left > 0 && !caller->state->failed; left--) {
        const struct operation *operation =
            caller->only_messages ? messages : roll_operation(&caller->dice);
        run_on(caller->state, caller->slot, operation, roll_bits(&caller->dice), caller->number);
    }
}

/* Threads share a group only with a progress thread, and then one alone makes collective calls. */
static void step_threads(struct state *state, struct dice *dice)
{
    struct caller callers[MOST_AT_ONCE];
    void *arguments[MOST_AT_ONCE];
    bool taken[SLOTS] = {0};
    int count = 0;
    for (int tries = 0; tries < MOST_AT_ONCE; tries++) {
        int slot = roll_slot(state, dice);
        if (taken[slot] && !state->plan->progress_thread)
            continue;
        note(state, "threads, the last", slot);
        callers[count] = (struct caller){state, slot, count, taken[slot], {roll_bits(dice)}};
        arguments[count] = &callers[count];
        taken[slot] = true;
        count++;
    }
    state->driver->run_threads(state->rank, run_caller, arguments, count);
}

static void check_layer(const struct state *state, const am_trace *trace, int calls)
{
    const struct group *world = &state->groups[WORLD];
    CHECK_EQUAL(am_trace_get_summary(trace)->layers, 1);
    const am_trace_layer *layer = am_trace_get_layer(trace, 0);
    CHECK_EQUAL(layer->index, state->step);
    CHECK_EQUAL(layer->collectives + layer->exchanges, calls);
    for (int rank = 0; rank < world->size; rank++)
        CHECK_EQUAL(am_trace_get_row(trace, 0, rank)->items_in, world->ranks[rank]);
}

/* Marks a layer around some calls, and takes the trace. */
static void step_layer(struct state *state, struct dice *dice)
{
    const struct group *world = &state->groups[WORLD];
    int calls = roll(dice, 3);
    am_trace *trace;
    if (state->plan->tracing == NO_TRACE)
        return;
    note(state, "a traced layer", WORLD);
    CHECK_OK(am_layer_begin(world->comm, "layer", state->step, (uint64_t)state->rank));
    for (int call = 0; call < calls && !state->failed; call++) {
        const struct operation *operation = roll_general_call(dice);
        run_on(state, WORLD, operation, roll_bits(dice), 0);
    }
    CHECK_OK(am_layer_end(world->comm, 0));
    if (state->failed || !succeeded(state, world, am_trace_take(world->comm, &trace)))
        return;
    check_layer(state, trace, calls);
    am_trace_destroy(trace);
    state->results++;
}

static const struct {
    int weight;
    void (*take)(struct state *state, struct dice *dice);
} steps[] = {
    {16, step_operation}, {4, step_posted}, {3, step_threads},  {2, step_layer},
    {1, step_mesh},       {3, step_split},  {2, step_allocate}, {1, step_destroy},
};

void take_step(struct state *state)
{
    struct dice dice = step_dice(state);
    if (state->step == 0) { /* as most programs begin */
        (one_in(&dice, 2) ? step_mesh : step_split)(state, &dice);
        return;
    }
    int chosen = 0;
    for (int i = 0, total = 0; i < COUNT(steps); i++)
        if (roll(&dice, total += steps[i].weight) < steps[i].weight)
            chosen = i;
    steps[chosen].take(state, &dice);
}
