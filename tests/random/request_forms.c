#include "random/request_forms.h"

#include <stdlib.h>

#include "random/groups.h"
#include "random/message_pair.h"
#include "random/operations.h"

enum { MOST_PAIRS = 3, MOST_COLLECTIVES = 3 };

static const double first_nap = 20e-6, longest_nap = 4e-3;

/* Released calls, of which each is posted by the callback of the one before. */
struct chain {
    am_comm *comm;
    const am_call *calls[MOST_PAIRS];
    int count, succeeded;
    am_status status;
    atomic_bool is_over;
};

static void post_next(struct chain *chain);

static void go_on(void *context, am_status status, const char *error)
{
    struct chain *chain = context;
    CHECK(!chain->is_over && (status == AM_OK) == !*error);
    chain->status = status;
    if (status == AM_OK && ++chain->succeeded < chain->count)
        post_next(chain);
    else
        chain->is_over = true;
}

static void post_next(struct chain *chain)
{
    am_request *request = post_message(chain->comm, chain->calls[chain->succeeded], true);
    CHECK_OK(am_on_finish(request, go_on, chain));
    am_request_release(request);
}

/* There is no request to wait for, so a probe that finds nothing makes the progress. */
static void await_chain(struct invocation *invocation, const struct chain *chain)
{
    struct generator *gen = &invocation->gen;
    double nap = first_nap;
    while (!chain->is_over) {
        bool found;
        am_try_probe(gen->comm, gen->rank, RANDOM_TAGS, &found, NULL, NULL);
        CHECK(!found);
        if (!chain->is_over)
            invocation->state->driver->sleep(nap);
        nap *= nap < longest_nap ? 1.5 : 1;
    }
    if (chain->status != AM_OK) {
        am_comm_check(gen->comm); /* for am_error, as only the callback has been told */
        succeeded(invocation->state, invocation->group, chain->status);
    }
}

void run_callback_chains(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    struct message_pair pairs[MOST_PAIRS];
    struct route route = random_route(invocation);
    int count = 1 + random_below(&gen->all, MOST_PAIRS);
    struct chain sends = {gen->comm, .count = count}, receives = {gen->comm, .count = count};
    for (int i = 0; i < count; i++) {
        pair_prepare(invocation, route, true, &pairs[i]);
        sends.calls[i] = &pairs[i].send.call;
        receives.calls[i] = &pairs[i].receive.call;
    }
    post_next(&sends);
    post_next(&receives);
    await_chain(invocation, &receives);
    await_chain(invocation, &sends);
    for (int i = 0; i < count; i++) {
        message_verify(pairs[i].send);
        finish_receive(invocation, &pairs[i], i < receives.succeeded ? AM_OK : receives.status);
    }
}

/* Nothing tells when the send has finished, so its buffer lasts for ever. The reply keeps its rank
 * in the library for as long as the receiver needs it. */
void run_released_send(struct invocation *invocation)
{
    static const char text[] = "Each rank sends a part of this text, which starts at a place that "
                               "depends on the rank, to the rank some way ahead of it in the ring.";
    struct generator *gen = &invocation->gen;
    char got[sizeof text];
    size_t bytes = (size_t)random_below(&gen->all, (int)sizeof text - MOST_JOB_RANKS);
    int hops = random_below(&gen->all, gen->size), tag = random_below(&gen->all, RANDOM_TAGS - 1);
    int to = (gen->rank + hops) % gen->size, from = (gen->rank + gen->size - hops) % gen->size;
    am_request *request;
    CHECK_OK(am_post_send(gen->comm, text + gen->rank, bytes, AM_U8, to, tag, &request));
    am_request_release(request);
    if (!went_well(invocation, am_recv(gen->comm, got, bytes, AM_U8, from, tag)))
        return;
    CHECK_BYTES(got, text + from, bytes);
    went_well(invocation,
              am_send_recv(gen->comm, NULL, 0, from, tag + 1, NULL, 0, to, tag + 1, AM_U8, NULL));
}

static void free_message(void *message, am_status status, const char *error)
{
    if (status != AM_OK)
        check_failed(HERE, "a released send gave %s: %s", am_status_name(status), error);
    message_verify(*(struct message *)message);
    free(message);
}

void send_and_forget(am_comm *comm, struct message message)
{
    am_request *request = post_message(comm, &message.call, true);
    CHECK_OK(am_on_finish(request, free_message,
                          memcpy(allocate(sizeof message), &message, sizeof message)));
    am_request_release(request);
}

static void insert_anywhere(struct rng *rng, am_call *calls, int *count, const am_call *call)
{
    int place = random_below(rng, *count + 1);
    memmove(calls + place + 1, calls + place, (size_t)((*count)++ - place) * sizeof *calls);
    calls[place] = *call;
}

/* Each rank has its messages at places of its own among the collectives. */
void run_batch(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    struct general_case cases[MOST_COLLECTIVES];
    struct message_pair pairs[MOST_PAIRS];
    am_call calls[MOST_COLLECTIVES + 2 * MOST_PAIRS];
    int count = 0;
    for (int left = random_below(&gen->all, MOST_COLLECTIVES + 1); left > 0; left--) {
        random_general_call(&gen->all)->prepare(gen, &cases[count]);
        if (cases[count].falls_short) { /* its error would hide those of the later calls */
            general_case_verify_failed(&cases[count]);
        } else {
            calls[count] = cases[count].call;
            count++;
        }
    }
    int collectives = count, pair_count = random_below(&gen->all, MOST_PAIRS + 1);
    for (int i = 0; i < pair_count; i++) {
        pair_prepare(invocation, random_route(invocation), false, &pairs[i]);
        insert_anywhere(&gen->own, calls, &count, &pairs[i].send.call);
        insert_anywhere(&gen->own, calls, &count, &pairs[i].receive.call);
    }
    am_request *request = NULL;
    if (one_in(&gen->own, 2))
        CHECK_OK(am_post_batch(gen->comm, calls, (size_t)count, &request));
    am_status status = request ? am_wait(request) : am_run_batch(gen->comm, calls, (size_t)count);
    went_well(invocation, status);
    for (int i = 0; i < collectives; i++)
        finish_case(invocation, &cases[i], status);
    for (int i = 0; i < pair_count; i++) {
        finish_send(invocation, &pairs[i], status);
        finish_receive(invocation, &pairs[i], status);
    }
}

enum { COLLECTIVE, SEND, RECEIVE, CALLS_ON_A_GROUP };

struct calls_on_group {
    struct invocation invocation;
    struct general_case collective;
    struct message_pair pair;
    struct callback_record {
        bool is_wanted;
        int calls;
        am_status status;
    } callbacks[CALLS_ON_A_GROUP];
};

static void record_callback(void *context, am_status status, const char *error)
{
    struct callback_record *record = context;
    CHECK((status == AM_OK) == !*error);
    record->calls++;
    record->status = status;
}

static void post_on_group(struct calls_on_group *calls, am_request **requests)
{
    struct generator *gen = &calls->invocation.gen;
    if (one_in(&gen->all, 2)) {
        random_general_call(&gen->all)->prepare(gen, &calls->collective);
        requests[COLLECTIVE] = post(gen->comm, &calls->collective.call);
    }
    pair_prepare(&calls->invocation, random_route(&calls->invocation), false, &calls->pair);
    requests[RECEIVE] = post_message(gen->comm, &calls->pair.receive.call, true);
    requests[SEND] = post_message(gen->comm, &calls->pair.send.call, true);
    for (int i = 0; i < CALLS_ON_A_GROUP; i++) {
        calls->callbacks[i] =
            (struct callback_record){.is_wanted = requests[i] && one_in(&gen->own, 3)};
        if (calls->callbacks[i].is_wanted)
            CHECK_OK(am_on_finish(requests[i], record_callback, &calls->callbacks[i]));
    }
}

static void finish_on_group(struct calls_on_group *calls, size_t which, am_status status)
{
    const struct callback_record *record = &calls->callbacks[which];
    CHECK_EQUAL(record->calls, record->is_wanted);
    CHECK(!record->is_wanted || record->status == status);
    if (which == COLLECTIVE)
        finish_case(&calls->invocation, &calls->collective, status);
    else
        (which == SEND ? finish_send : finish_receive)(&calls->invocation, &calls->pair, status);
}

void step_wait_any(struct state *state, struct rng *rng)
{
    struct calls_on_group groups[MOST_AT_ONCE];
    am_request *requests[MOST_AT_ONCE * CALLS_ON_A_GROUP] = {0};
    size_t count = 0, left = 0, index;
    for (int wanted = 1 + random_below(rng, MOST_AT_ONCE); wanted > 0; wanted--) {
        int slot = random_slot(state, rng);
        uint64_t seed = random_bits(rng);
        if (!state->groups[slot].comm)
            continue;
        note(state, "a wait for any, the last", slot);
        groups[count].invocation = begin_invocation(state, slot, seed, (int)count);
        post_on_group(&groups[count], &requests[count * CALLS_ON_A_GROUP]);
        count++;
    }
    count *= CALLS_ON_A_GROUP;
    for (size_t i = 0; i < count; i++)
        left += requests[i] != NULL;
    while (left) {
        bool waits = one_in(&groups->invocation.gen.own, 2);
        am_status status = (waits ? am_wait_any : am_test_any)(requests, count, &index);
        CHECK(index < count ? !requests[index] : !waits && status == AM_OK);
        if (index < count) {
            finish_on_group(&groups[index / CALLS_ON_A_GROUP], index % CALLS_ON_A_GROUP, status);
            left--;
        }
    }
    CHECK_OK(am_wait_any(requests, count, &index));
    CHECK_EQUAL(index, count);
}
