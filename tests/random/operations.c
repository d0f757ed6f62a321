#include "random/operations.h"

#include "support/resharding.h"
#include "transfer/cargo.h"

enum { GUARD_ROOM = 512, MOST_MESSAGES = 3, TAGS = 1 << 30 };

static bool went_well(struct turn *turn, am_status status)
{
    turn->state->results += status == AM_OK;
    return succeeded(turn->state, turn->group, status);
}

void finish_scene(struct turn *turn, struct scene *scene, am_status status)
{
    if (scene->falls_short) {
        CHECK(status != AM_OK);
        status = status == AM_ERR_CAPACITY ? AM_OK : status;
    }
    (went_well(turn, status) ? scene_verify : scene_verify_failed)(scene);
}

static void prepare_barrier(struct draw *draw, struct scene *scene)
{
    (void)draw;
    *scene = (struct scene){.call = *CALL(AM_BARRIER)};
}

static void run_flat(struct turn *turn)
{
    struct draw *draw = &turn->draw;
    struct recipe recipe = roll_recipe(&draw->all, roll_kind(&draw->all), draw->size, draw->bytes);
    recipe.in_place = one_in(&draw->own, 2);
    size_t piece = recipe.count * am_dtype_size(recipe.dtype) + GUARD_ROOM;
    if (draw->arena.bytes >= 2 * piece * draw->size)
        recipe.arena = draw->arena;
    struct trial trial;
    trial_prepare(&trial, draw->comm, &recipe);
    (went_well(turn, trial_run(&trial)) ? trial_verify : trial_verify_failed)(&trial);
}

static void run_reshard(struct turn *turn)
{
    struct scene scene;
    struct change change;
    scene_reshard(&turn->draw, &scene, &change);
    finish_scene(turn, &scene,
                 am_reshard(turn->draw.comm, &scene.call.in, change.from.placement, &scene.call.out,
                            change.to.placement));
}

/* Prepares a send to the rank some way ahead in the ring, and a receive from the one as far behind.
 */
static void prepare_message(struct turn *turn, struct scene *send, struct scene *receive)
{
    struct draw *draw = &turn->draw;
    am_op op;
    struct shape shape = draw_shape(draw, AM_SEND, 0, &op);
    uint64_t seed = roll_bits(&draw->all);
    int hops = roll(&draw->all, draw->size), tag = roll(&draw->all, TAGS);
    int source = (draw->rank + draw->size - hops) % draw->size;
    *send = (struct scene){
        .call = *CALL(AM_SEND, .peer = (draw->rank + hops) % draw->size, .tag = tag)};
    *receive = (struct scene){.call = *CALL(AM_RECV, .peer = source, .tag = tag)};
    scene_input(draw, send, array_input(shape, op, seed, draw->rank));
    scene_output(draw, receive, array_input(shape, op, seed, source));
    /* A split can fail on the sender alone, and a receive from any source would outwait that. */
    bool has_sender = !turn->state->loss || turn->group == &turn->state->groups[WORLD];
    if (has_sender && one_in(&draw->own, 3))
        receive->call.peer = AM_ANY_SOURCE;
}

/* They are received last first, so that some must wait for their receive. */
static void run_messages(struct turn *turn)
{
    struct scene sends[MOST_MESSAGES], receives[MOST_MESSAGES];
    am_request *requests[MOST_MESSAGES];
    int count = 1 + roll(&turn->draw.all, MOST_MESSAGES);
    for (int i = 0; i < count; i++) {
        prepare_message(turn, &sends[i], &receives[i]);
        requests[i] = post(turn->draw.comm, &sends[i].call);
    }
    for (int i = count; i--;)
        finish_scene(turn, &receives[i], draw_run(&turn->draw, &receives[i].call));
    for (int i = 0; i < count; i++)
        finish_scene(turn, &sends[i], am_wait(requests[i]));
}

/* Receivers start with nothing, with a prefix to resume from, or with a damaged copy to verify. */
static void run_chunked_broadcast(struct turn *turn)
{
    struct draw *draw = &turn->draw;
    int count = 1 + roll(&draw->all, draw->bytes / WIDTH), root = roll(&draw->all, draw->size);
    int chunks = 1 + roll(&draw->all, 8);
    struct cargo *cargo = new_cargo(draw->comm, root, count, (count / chunks + 1) * WIDTH);
    am_transfer *transfer = &cargo->transfer;
    if (one_in(&draw->all, 3)) {
        transfer->verify = true;
        memcpy(cargo->held, cargo->wanted, count * WIDTH);
        while (draw->rank != root && !one_in(&draw->own, 3))
            cargo->held[roll(&draw->own, count)]++;
    } else if (one_in(&draw->all, 2)) {
        int done = roll(&draw->all, (int)am_plan_chunks(&transfer->plan));
        transfer->resume = done * transfer->plan.chunk_elements;
        memcpy(cargo->held, cargo->wanted, transfer->resume * WIDTH);
    }
    if (went_well(turn, ship(draw->comm, cargo)))
        check_arrived_and_free(cargo);
    else
        free(cargo);
}

static const struct operation operations[] = {
    {"send and receive", 4, .run = run_messages},
    {"flat collective", 5, .run = run_flat},
    {"reshard", 2, .run = run_reshard},
    {"chunked broadcast", 2, .run = run_chunked_broadcast},
    {"reduce", 4, .prepare = scene_reduce},
    {"gather", 2, .prepare = scene_gather},
    {"scatter", 1, .prepare = scene_scatter},
    {"reduce-scatter", 2, .prepare = scene_reduce_scatter},
    {"all-to-all across dimensions", 1, .prepare = scene_all_to_all_across},
    {"all-to-all along a dimension", 1, .prepare = scene_all_to_all_along},
    {"broadcast", 2, .prepare = scene_broadcast},
    {"ragged gather", 1, .prepare = scene_ragged_gather},
    {"exchange", 2, .prepare = scene_exchange},
    {"barrier", 1, .prepare = prepare_barrier},
};

const struct operation *const messages = &operations[0];

const struct operation *roll_operation(struct dice *dice)
{
    const struct operation *chosen = operations;
    for (int i = 0, total = 0; i < COUNT(operations); i++)
        if (roll(dice, total += operations[i].weight) < operations[i].weight)
            chosen = &operations[i];
    return chosen;
}

const struct operation *roll_general_call(struct dice *dice)
{
    const struct operation *operation;
    do
        operation = roll_operation(dice);
    while (!operation->prepare);
    return operation;
}

void run_operation(struct turn *turn, const struct operation *operation)
{
    if (operation->run) {
        operation->run(turn);
        return;
    }
    struct scene scene;
    operation->prepare(&turn->draw, &scene);
    scene.call.timeout = turn->timeout;
    finish_scene(turn, &scene, draw_run(&turn->draw, &scene.call));
}
