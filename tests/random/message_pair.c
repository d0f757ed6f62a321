#include "random/message_pair.h"

#include "random/operations.h"

enum { MOST_SPARE = 64 }; /* bytes of a receive's capacity, which lie in its message's guard */

bool has_group_alone(const struct invocation *invocation)
{
    return !invocation->state->threads_share_groups;
}

struct route random_route(struct invocation *invocation)
{
    struct generator *gen = &invocation->gen;
    int hops = random_below(&gen->all, gen->size);
    return (struct route){hops, one_in(&gen->all, 5)};
}

/* From there a peer on this host can read it in place. */
static void move_to_shared_memory(struct generator *gen, am_tensor *tensor)
{
    size_t bytes = tensor->shape[0];
    if (!bytes || bytes > gen->arena.bytes)
        return;
    gen->arena.bytes -= bytes;
    tensor->data = memcpy(gen->arena.base + gen->arena.bytes, tensor->data, bytes);
}

static void loosen_receive(struct invocation *invocation, bool is_next, am_call *call)
{
    struct rng *own = &invocation->gen.own;
    call->up_to = one_in(own, 2);
    if (call->up_to || call->peer == AM_NULL_PEER)
        call->out.shape[0] += (size_t)random_below(own, MOST_SPARE);
    /* A receive from any source fails once all others have left, whatever its own rank may send. */
    bool is_from_another = call->peer != AM_NULL_PEER && call->peer != invocation->gen.rank;
    if (is_next && has_group_alone(invocation) && one_in(own, 3))
        call->tag = AM_ANY_TAG;
    else if (is_from_another && has_sure_senders(invocation) && one_in(own, 3))
        call->peer = AM_ANY_SOURCE;
}

void pair_prepare(struct invocation *invocation, struct route route, bool is_next,
                  struct message_pair *pair)
{
    struct generator *gen = &invocation->gen;
    int longest = one_in(&gen->all, 2) ? gen->bytes : 1 << random_below(&gen->all, 9);
    size_t bytes = (size_t)random_below(&gen->all, longest);
    int tag = random_below(&gen->all, RANDOM_TAGS);
    uint64_t seed = random_bits(&gen->all);
    int to = gen->rank + route.hops, from = gen->rank - route.hops;
    to = to < gen->size ? to : route.is_open ? AM_NULL_PEER : to - gen->size;
    from = from >= 0 ? from : route.is_open ? AM_NULL_PEER : from + gen->size;

    pair->expected = from == AM_NULL_PEER ? (am_envelope){from, AM_ANY_TAG, 0, AM_U8}
                                          : (am_envelope){from, tag, bytes, AM_U8};
    pair->envelope = (am_envelope){0};
    pair->send = message_to(to, tag, bytes, seed + (uint64_t)gen->rank);
    pair->receive = message_from(from, tag, pair->expected.count, seed + (uint64_t)from);
    pair->receive.call.envelope = &pair->envelope;
    move_to_shared_memory(gen, &pair->send.call.in);
    loosen_receive(invocation, is_next, &pair->receive.call);
}

am_request *post_message(am_comm *comm, const am_call *call, bool flat)
{
    am_request *request;
    if (!flat)
        return post(comm, call);
    if (call->kind == AM_SEND)
        CHECK_OK(am_post_send(comm, call->in.data, call->in.shape[0], AM_U8, call->peer, call->tag,
                              &request));
    else
        CHECK_OK((call->up_to ? am_post_recv_up_to
                              : am_post_recv)(comm, call->out.data, call->out.shape[0], AM_U8,
                                              call->peer, call->tag, call->envelope, &request));
    return request;
}

void check_envelope(am_envelope got, am_envelope expected)
{
    CHECK_EQUAL(got.peer, expected.peer);
    CHECK_EQUAL(got.tag, expected.tag);
    CHECK_EQUAL(got.count, expected.count);
    if (expected.peer != AM_NULL_PEER)
        CHECK_EQUAL(got.dtype, expected.dtype);
}

void finish_send(struct invocation *invocation, struct message_pair *pair, am_status status)
{
    succeeded(invocation->state, invocation->group, status);
    message_verify(pair->send);
}

void finish_receive(struct invocation *invocation, struct message_pair *pair, am_status status)
{
    if (!went_well(invocation, status)) {
        message_verify_failed(pair->receive);
        return;
    }
    check_envelope(pair->envelope, pair->expected);
    message_verify(pair->receive);
}
