#include "random/steps.h"

#include "random/groups.h"
#include "random/message_forms.h"
#include "random/operations.h"
#include "random/request_forms.h"

static void run_on(struct state *state, int slot, const struct operation *operation, uint64_t seed,
                   int number)
{
    if (!state->groups[slot].comm)
        return;
    struct invocation invocation = begin_invocation(state, slot, seed, number);
    run_operation(&invocation, operation);
}

static void step_operation(struct state *state, struct rng *rng)
{
    int slot = random_slot(state, rng);
    const struct operation *operation = random_operation(rng);
    note(state, operation->name, slot);
    run_on(state, slot, operation, random_bits(rng), 0);
}

struct posted {
    struct invocation invocation;
    struct general_case test;
    am_request *request;
};

static am_status wait_somehow(struct rng *rng, am_request *request)
{
    bool finished = false;
    am_status status = AM_OK;
    for (int tries = random_below(rng, 4); tries > 0 && !finished; tries--)
        status =
            one_in(rng, 2) ? am_test(request, &finished) : am_wait_for(request, 1e-3, &finished);
    return finished ? status : am_wait(request);
}

/* Posts calls on any groups. Each rank waits for them in an order of its own. */
static void step_posted(struct state *state, struct rng *rng)
{
    struct posted calls[MOST_AT_ONCE];
    int count = 0;
    for (int wanted = 2 + random_below(rng, MOST_AT_ONCE - 1); wanted > 0; wanted--) {
        int slot = random_slot(state, rng);
        const struct operation *operation = random_general_call(rng);
        uint64_t seed = random_bits(rng);
        if (!state->groups[slot].comm)
            continue;
        note(state, "posted calls, the last", slot);
        struct posted *call = &calls[count];
        call->invocation = begin_invocation(state, slot, seed, count++);
        operation->prepare(&call->invocation.gen, &call->test);
        call->request = post(call->invocation.gen.comm, &call->test.call);
    }
    int first = count ? random_below(&calls[0].invocation.gen.own, count) : 0;
    for (int i = 0; i < count; i++) {
        struct posted *call = &calls[(first + i) % count];
        finish_case(&call->invocation, &call->test,
                    wait_somehow(&call->invocation.gen.own, call->request));
    }
}

struct caller {
    struct state *state;
    int slot, number;
    bool only_messages;
    struct rng rng;
};

static void run_caller(void *argument)
{
    struct caller *caller = argument;
    for (int left = 1 + random_below(&caller->rng, 3); left > 0 && !caller->state->failed; left--) {
        const struct operation *operation =
            (caller->only_messages ? random_messages : random_operation)(&caller->rng);
        run_on(caller->state, caller->slot, operation, random_bits(&caller->rng), caller->number);
    }
}

/* Threads share a group only with a progress thread, and then one alone makes collective calls. */
static void step_threads(struct state *state, struct rng *rng)
{
    struct caller callers[MOST_AT_ONCE];
    void *arguments[MOST_AT_ONCE];
    bool taken[SLOTS] = {0};
    int count = 0;
    for (int tries = 0; tries < MOST_AT_ONCE; tries++) {
        int slot = random_slot(state, rng);
        if (taken[slot] && !state->config->progress_thread)
            continue;
        note(state, "threads, the last", slot);
        callers[count] = (struct caller){state, slot, count, taken[slot], {random_bits(rng)}};
        arguments[count] = &callers[count];
        state->threads_share_groups |= taken[slot];
        taken[slot] = true;
        count++;
    }
    state->driver->run_threads(state->rank, run_caller, arguments, count);
    state->threads_share_groups = false;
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
static void step_layer(struct state *state, struct rng *rng)
{
    const struct group *world = &state->groups[WORLD];
    int calls = random_below(rng, 3);
    am_trace *trace;
    if (state->config->tracing == NO_TRACE)
        return;
    note(state, "a traced layer", WORLD);
    CHECK_OK(am_layer_begin(world->comm, "layer", state->step, (uint64_t)state->rank));
    for (int call = 0; call < calls && !state->failed; call++) {
        const struct operation *operation = random_general_call(rng);
        run_on(state, WORLD, operation, random_bits(rng), 0);
    }
    if (one_in(rng, 4))
        CHECK_OK(am_trace_save(world->comm));
    CHECK_OK(am_layer_end(world->comm, 0));
    if (state->failed || !succeeded(state, world, am_trace_take(world->comm, &trace)))
        return;
    check_layer(state, trace, calls);
    am_trace_destroy(trace);
    state->results++;
}

static const struct {
    int weight;
    void (*take)(struct state *state, struct rng *rng);
} steps[] = {
    {16, step_operation}, {4, step_posted},
    {3, step_threads},    {2, step_layer},
    {1, step_mesh},       {3, step_split},
    {2, step_allocate},   {1, step_destroy},
    {2, step_wait_any},   {2, step_standing_receive},
};

void take_step(struct state *state)
{
    struct rng rng = step_rng(state);
    if (state->step == 0) { /* as most programs begin */
        (one_in(&rng, 2) ? step_mesh : step_split)(state, &rng);
        return;
    }
    int chosen = 0;
    for (int i = 0, total = 0; i < COUNT(steps); i++)
        if (random_below(&rng, total += steps[i].weight) < steps[i].weight)
            chosen = i;
    steps[chosen].take(state, &rng);
}
