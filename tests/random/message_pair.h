/* A send to the rank some way ahead in a group, and a receive from the one as far behind. */
#pragma once

#include "random/state.h"
#include "support/message.h"

/* Not to be copied, as the receive points to its envelope. */
struct message_pair {
    struct message send, receive;
    am_envelope expected, envelope;
};

/* How far a message goes. An open route does not wrap around, and has the null peer at its ends. */
struct route {
    int hops;
    bool is_open;
};

struct route random_route(struct invocation *invocation);

/* The receive may be for any source, and may have room to spare. With `is_next`, it is posted after
 * all earlier messages from its source have been matched, and so may be for any tag instead. */
void pair_prepare(struct invocation *invocation, struct route route, bool is_next,
                  struct message_pair *pair);

/* Through the flat calls or the general one. */
am_request *post_message(am_comm *comm, const am_call *call, bool flat);

/* Each checks and frees one half, which has ended with this status. */
void finish_send(struct invocation *invocation, struct message_pair *pair, am_status status);
void finish_receive(struct invocation *invocation, struct message_pair *pair, am_status status);

void check_envelope(am_envelope got, am_envelope expected);

/* Whether no other thread sends or receives on the group meanwhile. */
bool has_group_alone(const struct invocation *invocation);
