#include "random/message_forms.h"

#include <stdlib.h>

#include "random/message_pair.h"
#include "random/operations.h"

enum { MOST_PAIRS = 4, MOST_BURST_SENDERS = 3 };
enum { EAGER_OVERHEAD = 256 }; /* what a message counts against the budget, beyond its bytes */

static am_status receive_flat(struct invocation *invocation, struct message_pair *pair)
{
    am_comm *comm = invocation->gen.comm;
    const am_call *call = &pair->receive.call;
    if (call->up_to)
        return am_recv_up_to(comm, call->out.data, call->out.shape[0], AM_U8, call->peer, call->tag,
                             call->envelope);
    pair->envelope = pair->expected; /* this call has none */
    return am_recv(comm, call->out.data, call->out.shape[0], AM_U8, call->peer, call->tag);
}

static am_status receive_posted(struct invocation *invocation, struct message_pair *pair)
{
    struct generator *gen = &invocation->gen;
    return am_wait(post_message(gen->comm, &pair->receive.call, !one_in(&gen->own, 4)));
}

/* The cancel races with the message, which must be neither lost nor received twice. */
static am_status receive_after_cancel(struct invocation *invocation, struct message_pair *pair)
{
    am_request *request = post_message(invocation->gen.comm, &pair->receive.call, true);
    CHECK_OK(am_cancel(request));
    am_status status = am_wait(request);
    if (status != AM_ERR_CANCELLED)
        return status;
    CHECK_EQUAL(pair->envelope.dtype, 0);
    return receive_flat(invocation, pair);
}

static am_status probe_somehow(struct invocation *invocation, const struct message_pair *pair,
                               am_message **message)
{
    struct generator *gen = &invocation->gen;
    const am_call *call = &pair->receive.call;
    am_envelope envelope = {0};
    am_status status = AM_OK;
    bool found = false;
    for (int tries = random_below(&gen->own, 4); tries > 0 && !found && status == AM_OK; tries--)
        status = am_try_probe(gen->comm, call->peer, call->tag, &found, &envelope, message);
    if (!found && status == AM_OK)
        status = am_probe(gen->comm, call->peer, call->tag, &envelope, message);
    if (status == AM_OK)
        check_envelope(envelope, pair->expected);
    return status;
}

static am_status receive_after_look(struct invocation *invocation, struct message_pair *pair)
{
    am_status status = probe_somehow(invocation, pair, NULL);
    return status == AM_OK ? receive_flat(invocation, pair) : status;
}

static am_status receive_claimed(struct invocation *invocation, struct message_pair *pair)
{
    struct generator *gen = &invocation->gen;
    am_call call = pair->receive.call;
    bool found = false;
    am_status status = probe_somehow(invocation, pair, &call.message);
    if (status != AM_OK)
        return status;
    CHECK((call.message == NULL) == (call.peer == AM_NULL_PEER));
    /* Its sender may have left since, which is an error for this probe alone. */
    if (call.message)
        am_try_probe(gen->comm, pair->expected.peer, pair->expected.tag, &found, NULL, NULL);
    CHECK(!found);
    if (one_in(&gen->own, 2))
        return run_or_post(gen, &call);
    pair->envelope = pair->expected; /* this call has none */
    return am_recv_message(gen->comm, call.message, call.out.data, call.out.shape[0], AM_U8);
}

void run_receive_forms(struct invocation *invocation)
{
    static am_status (*const forms[])(struct invocation *, struct message_pair *) = {
        receive_flat, receive_posted, receive_after_cancel, receive_after_look, receive_claimed};
    struct generator *gen = &invocation->gen;
    struct message_pair pairs[MOST_PAIRS];
    am_request *sends[MOST_PAIRS];
    struct route route = random_route(invocation);
    int count = 1 + random_below(&gen->all, MOST_PAIRS);
    bool in_order = !one_in(&gen->own, 3);
    for (int i = 0; i < count; i++) {
        pair_prepare(invocation, route, in_order, &pairs[i]);
        sends[i] = post_message(gen->comm, &pairs[i].send.call, !one_in(&gen->own, 4));
    }
    am_status status = AM_OK;
    for (int i = 0; i < count; i++) {
        struct message_pair *pair = &pairs[in_order ? i : count - 1 - i];
        if (status == AM_OK) /* or a receive for any tag might take the one that failed */
            status = forms[random_below(&gen->own, COUNT(forms))](invocation, pair);
        finish_receive(invocation, pair, status);
    }
    for (int i = 0; i < count; i++) {
        if (one_in(&gen->own, 4))
            CHECK_OK(am_cancel(sends[i])); /* which does nothing to a send */
        finish_send(invocation, &pairs[i], am_wait(sends[i]));
    }
}

static am_status send_recv(am_comm *comm, struct message_pair *pair, bool in_place)
{
    const am_call *send = &pair->send.call, *receive = &pair->receive.call;
    size_t count = pair->expected.count;
    const void *in = send->in.data;
    if (in_place && count)
        in = memcpy(receive->out.data, in, count);
    return am_send_recv(comm, in, send->in.shape[0], send->peer, send->tag, receive->out.data,
                        count, receive->peer, receive->tag, AM_U8, &pair->envelope);
}

void run_send_recv(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    am_status status = AM_OK;
    for (int left = 1 + random_below(&gen->all, 3); left > 0 && status == AM_OK; left--) {
        struct message_pair pair;
        pair_prepare(invocation, random_route(invocation), true, &pair);
        status = send_recv(gen->comm, &pair, one_in(&gen->own, 2));
        finish_send(invocation, &pair, status);
        finish_receive(invocation, &pair, status);
    }
}

/* The senders are the ranks that follow the receiver. */
struct burst {
    int receiver, senders, count, longest, tag;
    uint64_t seed;
    bool has_many_tags;
};

static struct message burst_message(const struct burst *burst, am_kind kind, int sender, int number)
{
    struct rng rng = {burst->seed + ((uint64_t)sender << 32) + (uint64_t)number};
    size_t bytes = (size_t)random_below(&rng, burst->longest + 1);
    int tag = burst->has_many_tags ? random_below(&rng, 5) : burst->tag;
    return kind == AM_SEND ? message_to(burst->receiver, tag, bytes, rng.state)
                           : message_from(sender, tag, bytes, rng.state);
}

/* Sends within the budget block, although their receiver is in a barrier. The others are posted. */
static bool send_burst(struct invocation *invocation, const struct burst *burst)
{
    struct generator *gen = &invocation->gen;
    struct message *messages = allocate((size_t)burst->count * sizeof *messages);
    am_request **requests = allocate((size_t)burst->count * sizeof(am_request *));
    size_t budget = invocation->state->config->eager_budget / (size_t)(gen->size - 1), cost = 0;
    /* This follows the credit for all earlier messages. */
    am_status status = am_recv(gen->comm, NULL, 0, AM_U8, burst->receiver, burst->tag);
    int made = 0;
    for (; made < burst->count && status == AM_OK; made++) {
        messages[made] = burst_message(burst, AM_SEND, gen->rank, made);
        const am_call *call = &messages[made].call;
        cost += call->in.shape[0] + EAGER_OVERHEAD;
        if (cost <= budget && has_group_alone(invocation))
            status =
                am_send(gen->comm, call->in.data, call->in.shape[0], AM_U8, call->peer, call->tag);
        else
            requests[made] = post_message(gen->comm, call, true);
    }
    bool is_well = went_well(invocation, status) && went_well(invocation, am_barrier(gen->comm));
    is_well &= went_well(invocation, am_wait_all(requests, (size_t)made));
    for (int i = 0; i < made; i++)
        message_verify(messages[i]);
    free(requests);
    free(messages);
    return is_well;
}

/* Each sender's messages must come in order, whatever their tags. */
static bool receive_burst(struct invocation *invocation, const struct burst *burst)
{
    struct generator *gen = &invocation->gen;
    int received[MOST_JOB_RANKS] = {0};
    bool from_anyone = has_sure_senders(invocation) && one_in(&gen->own, 2), is_well = true;
    for (int i = 1; i <= burst->senders && is_well; i++)
        is_well = went_well(invocation, am_send(gen->comm, NULL, 0, AM_U8,
                                                (gen->rank + i) % gen->size, burst->tag));
    is_well = is_well && went_well(invocation, am_barrier(gen->comm));
    char *data = allocate((size_t)burst->longest);
    for (int i = 0; i < burst->senders * burst->count && is_well; i++) {
        int source = (gen->rank + 1 + i % burst->senders) % gen->size;
        am_envelope got;
        is_well = went_well(invocation,
                            am_recv_up_to(gen->comm, data, (size_t)burst->longest, AM_U8,
                                          from_anyone ? AM_ANY_SOURCE : source,
                                          burst->has_many_tags ? AM_ANY_TAG : burst->tag, &got));
        if (!is_well)
            break;
        struct message message = burst_message(burst, AM_RECV, got.peer, received[got.peer]++);
        check_envelope(got, (am_envelope){from_anyone ? got.peer : source, message.call.tag,
                                          message.call.out.shape[0], AM_U8});
        memcpy(message.call.out.data, data, got.count);
        message_verify(message);
    }
    free(data);
    return is_well;
}

/* More small messages than a ring holds, and now and then more than an overflow block does. */
void run_burst(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    const struct job_config *config = invocation->state->config;
    struct burst burst = {.has_many_tags = has_group_alone(invocation)};
    burst.receiver = random_below(&gen->all, gen->size);
    burst.senders = 1 + random_below(&gen->all, MOST_BURST_SENDERS);
    burst.senders = burst.senders < gen->size ? burst.senders : gen->size - 1;
    burst.count = 17 + random_below(&gen->all, one_in(&gen->all, 8) ? 400 : 30);
    burst.longest = config->chunk_bytes ? 64 : 512; /* eager in any job */
    burst.tag = random_below(&gen->all, RANDOM_TAGS);
    burst.seed = random_bits(&gen->all);
    int place = (gen->rank + gen->size - burst.receiver) % gen->size;
    bool is_well = place == 0               ? receive_burst(invocation, &burst)
                   : place <= burst.senders ? send_burst(invocation, &burst)
                                            : went_well(invocation, am_barrier(gen->comm));
    if (is_well) /* or a receive from any source with any tag might take a later message */
        went_well(invocation, am_barrier(gen->comm));
}

void step_standing_receive(struct state *state, struct rng *rng)
{
    const struct group *world = &state->groups[WORLD];
    struct standing_receive *standing = &state->standing;
    int rank = am_rank(world->comm), previous = (rank + world->size - 1) % world->size;
    bool either_way = one_in(rng, 2);
    note(state, "a standing receive", WORLD);
    if (!standing->request) {
        *standing = (struct standing_receive){.tag = RANDOM_TAGS + state->step, .value = -1};
        CHECK_OK(am_post_recv(world->comm, &standing->value, 1, AM_I32,
                              either_way ? AM_ANY_SOURCE : previous, standing->tag, NULL,
                              &standing->request));
        return;
    }
    if (either_way)
        CHECK_OK(am_cancel(standing->request));
    else
        succeeded(state, world,
                  am_send(world->comm, &rank, 1, AM_I32, (rank + 1) % world->size, standing->tag));
    am_status status = am_wait(standing->request);
    standing->request = NULL;
    if (either_way && status == AM_ERR_CANCELLED) {
        CHECK_EQUAL(standing->value, -1);
    } else if (succeeded(state, world, status)) {
        CHECK(!either_way);
        CHECK_EQUAL(standing->value, previous);
    }
}
