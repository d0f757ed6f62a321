/* Point-to-point messages of seeded bytes, with guards around them. */
#pragma once

#include "support/calls.h"

struct message {
    am_call call;
    char *region;
    char *expected;
    size_t bytes;
};

/* The seed tells what is sent, or what must arrive. */
struct message message_to(int peer, int tag, size_t bytes, uint64_t seed);
struct message message_from(int peer, int tag, size_t bytes, uint64_t seed);

/* Each of these frees the message. The second runs its call first, through am_send or am_recv. */
void message_verify(struct message message);
void message_run(am_comm *comm, struct message message);
/* After a failure: only the guards are compared. */
void message_verify_failed(struct message message);
