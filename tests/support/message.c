#include "support/message.h"

#include <stdlib.h>

#include "support/rng.h"

enum { GUARD = 67 }; /* odd, so that the payload is unaligned */

static struct message wrap(am_kind kind, int peer, int tag, size_t bytes, uint64_t seed)
{
    struct message message = {*CALL(kind, .peer = peer, .tag = tag), .bytes = bytes + 2 * GUARD};
    message.region = allocate(message.bytes);
    fill_with_noise(message.region, message.bytes, ~seed + kind);
    message.expected = memcpy(allocate(message.bytes), message.region, message.bytes);
    fill_with_noise(message.expected + GUARD, bytes, seed);
    return message;
}

struct message message_to(int peer, int tag, size_t bytes, uint64_t seed)
{
    struct message message = wrap(AM_SEND, peer, tag, bytes, seed);
    memcpy(message.region, message.expected, message.bytes);
    message.call.in = am_vector(message.region + GUARD, bytes, AM_U8);
    return message;
}

struct message message_from(int peer, int tag, size_t bytes, uint64_t seed)
{
    struct message message = wrap(AM_RECV, peer, tag, bytes, seed);
    message.call.out = am_vector(message.region + GUARD, bytes, AM_U8);
    return message;
}

void message_verify(struct message message)
{
    CHECK_BYTES(message.region, message.expected, message.bytes);
    free(message.region);
    free(message.expected);
}

void message_verify_failed(struct message message)
{
    memcpy(message.expected + GUARD, message.region + GUARD, message.bytes - 2 * GUARD);
    message_verify(message);
}

void message_run(am_comm *comm, struct message message)
{
    const am_call *call = &message.call;
    if (call->kind == AM_SEND)
        CHECK_OK(am_send(comm, call->in.data, call->in.shape[0], AM_U8, call->peer, call->tag));
    else
        CHECK_OK(am_recv(comm, call->out.data, call->out.shape[0], AM_U8, call->peer, call->tag));
    message_verify(message);
}
