#include "random/operations.h"

#include "random/message_forms.h"
#include "random/request_forms.h"
#include "support/counted_case.h"
#include "support/exact_case.h"
#include "support/reshard_case.h"
#include "support/search_case.h"
#include "transfer/transfer_case.h"

enum { GUARD_ROOM = 512, MOST_MESSAGES = 3 };

bool went_well(struct invocation *invocation, am_status status)
{
    invocation->state->results += status == AM_OK;
    return succeeded(invocation->state, invocation->group, status);
}

bool has_sure_senders(const struct invocation *invocation)
{
    return !invocation->state->loss || invocation->group == &invocation->state->groups[WORLD];
}

void finish_case(struct invocation *invocation, struct general_case *test, am_status status)
{
    if (test->falls_short) {
        CHECK(status != AM_OK);
        status = status == AM_ERR_CAPACITY ? AM_OK : status;
    }
    (went_well(invocation, status) ? general_case_verify : general_case_verify_failed)(test);
}

static void prepare_barrier(struct generator *gen, struct general_case *test)
{
    (void)gen;
    *test = (struct general_case){.call = *CALL(AM_BARRIER)};
}

static void run_contiguous(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    struct call_spec spec = random_spec(&gen->all, random_kind(&gen->all), gen->size, gen->bytes);
    spec.in_place = one_in(&gen->own, 2);
    size_t piece = spec.count * am_dtype_size(spec.dtype) + GUARD_ROOM;
    if (gen->arena.bytes >= 2 * piece * gen->size)
        spec.arena = gen->arena;
    struct contiguous_case test;
    contiguous_prepare(&test, gen->comm, &spec);
    test.call.timeout = invocation->timeout;
    am_status status = one_in(&gen->own, 3) ? run_or_post(gen, &test.call) : contiguous_run(&test);
    (went_well(invocation, status) ? contiguous_verify : contiguous_verify_failed)(&test);
}

static void run_counted(struct invocation *invocation)
{
    struct counted_case test;
    counted_prepare(&invocation->gen, &test);
    (went_well(invocation, counted_run(&test)) ? counted_verify : counted_verify_failed)(&test);
}

static void run_exact(struct invocation *invocation)
{
    went_well(invocation, run_exact_case(&invocation->gen, invocation->timeout));
}

static void run_search(struct invocation *invocation)
{
    went_well(invocation, run_search_case(&invocation->gen));
}

static void run_reshard(struct invocation *invocation)
{
    struct general_case test;
    struct reshard_case change;
    generate_reshard(&invocation->gen, &test, &change);
    finish_case(invocation, &test,
                am_reshard(invocation->gen.comm, &test.call.in, change.from.placement,
                           &test.call.out, change.to.placement));
}

/* Prepares a send to the rank some way ahead in the ring, and a receive from the one as far behind.
 */
static void prepare_message(struct invocation *invocation, struct general_case *send,
                            struct general_case *receive)
{
    struct generator *gen = &invocation->gen;
    am_op op;
    struct shape shape = generate_shape(gen, AM_SEND, 0, &op);
    uint64_t seed = random_bits(&gen->all);
    int hops = random_below(&gen->all, gen->size), tag = random_below(&gen->all, RANDOM_TAGS);
    int source = (gen->rank + gen->size - hops) % gen->size;
    *send = (struct general_case){
        .call = *CALL(AM_SEND, .peer = (gen->rank + hops) % gen->size, .tag = tag)};
    *receive = (struct general_case){.call = *CALL(AM_RECV, .peer = source, .tag = tag)};
    general_case_input(gen, send, array_input(shape, op, seed, gen->rank));
    general_case_output(gen, receive, array_input(shape, op, seed, source));
    if (has_sure_senders(invocation) && one_in(&gen->own, 3))
        receive->call.peer = AM_ANY_SOURCE;
}

/* They are received last first, so that some must wait for their receive. */
static void run_messages(struct invocation *invocation)
{
    struct general_case sends[MOST_MESSAGES], receives[MOST_MESSAGES];
    am_request *requests[MOST_MESSAGES];
    int count = 1 + random_below(&invocation->gen.all, MOST_MESSAGES);
    for (int i = 0; i < count; i++) {
        prepare_message(invocation, &sends[i], &receives[i]);
        requests[i] = post(invocation->gen.comm, &sends[i].call);
    }
    for (int i = count; i--;)
        finish_case(invocation, &receives[i], run_or_post(&invocation->gen, &receives[i].call));
    for (int i = 0; i < count; i++)
        finish_case(invocation, &sends[i], am_wait(requests[i]));
}

/* Receivers start with nothing, with a prefix to resume from, or with a damaged copy to verify. */
static void run_chunked_broadcast(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    int count = 1 + random_below(&gen->all, gen->bytes / WIDTH),
        root = random_below(&gen->all, gen->size);
    int chunks = 1 + random_below(&gen->all, 8);
    struct transfer_case *test =
        new_transfer_case(gen->comm, root, count, (count / chunks + 1) * WIDTH);
    am_transfer *transfer = &test->transfer;
    if (one_in(&gen->all, 3)) {
        transfer->verify = true;
        memcpy(test->held, test->wanted, count * WIDTH);
        while (gen->rank != root && !one_in(&gen->own, 3))
            test->held[random_below(&gen->own, count)]++;
    } else if (one_in(&gen->all, 2)) {
        int done = random_below(&gen->all, (int)am_plan_chunks(&transfer->plan));
        transfer->resume = done * transfer->plan.chunk_elements;
        memcpy(test->held, test->wanted, transfer->resume * WIDTH);
    }
    if (went_well(invocation, run_transfer(gen->comm, test)))
        check_arrived_and_free(test);
    else
        free(test);
}

static const struct operation operations[] = {
    {"send and receive", 3, .run = run_messages, .only_messages = true},
    {"forms of receives", 3, .run = run_receive_forms, .only_messages = true},
    {"send and receive at once", 1, .run = run_send_recv, .only_messages = true},
    {"callbacks that post", 2, .run = run_callback_chains, .only_messages = true},
    {"released send", 1, .run = run_released_send, .only_messages = true},
    {"burst", 2, .run = run_burst},
    {"batch", 2, .run = run_batch},
    {"contiguous collective", 5, .run = run_contiguous},
    {"collective with counts", 3, .run = run_counted},
    {"exact sum", 2, .run = run_exact},
    {"reshard", 2, .run = run_reshard},
    {"chunked broadcast", 2, .run = run_chunked_broadcast},
    {"reduce", 4, .prepare = generate_reduce},
    {"reduction over parts", 3, .prepare = generate_over_parts},
    {"custom or converting reduction", 2, .prepare = generate_combined_or_converted},
    {"scan", 2, .prepare = generate_scan},
    {"arg-min or arg-max", 1, .run = run_search},
    {"gather", 2, .prepare = generate_gather},
    {"scatter", 1, .prepare = generate_scatter},
    {"reduce-scatter", 2, .prepare = generate_reduce_scatter},
    {"all-to-all across dimensions", 1, .prepare = generate_all_to_all_across},
    {"all-to-all along a dimension", 1, .prepare = generate_all_to_all_along},
    {"broadcast", 2, .prepare = generate_broadcast},
    {"ragged gather", 1, .prepare = generate_ragged_gather},
    {"exchange", 2, .prepare = generate_exchange},
    {"barrier", 1, .prepare = prepare_barrier},
};

const struct operation *random_operation(struct rng *rng)
{
    const struct operation *chosen = operations;
    for (int i = 0, total = 0; i < COUNT(operations); i++)
        if (random_below(rng, total += operations[i].weight) < operations[i].weight)
            chosen = &operations[i];
    return chosen;
}

const struct operation *random_general_call(struct rng *rng)
{
    const struct operation *operation;
    do
        operation = random_operation(rng);
    while (!operation->prepare);
    return operation;
}

const struct operation *random_messages(struct rng *rng)
{
    const struct operation *operation;
    do
        operation = random_operation(rng);
    while (!operation->only_messages);
    return operation;
}

void run_operation(struct invocation *invocation, const struct operation *operation)
{
    if (operation->run) {
        operation->run(invocation);
        return;
    }
    struct general_case test;
    operation->prepare(&invocation->gen, &test);
    test.call.timeout = invocation->timeout;
    finish_case(invocation, &test, run_or_post(&invocation->gen, &test.call));
}
