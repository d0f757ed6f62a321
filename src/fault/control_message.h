/* Control messages: what ranks on different hosts tell each other beside their calls, about
 * failures, departures, deadlines, shrinking and full connections. Any change here needs a new
 * AM__WIRE_VERSION. */
#pragma once

#include <string.h>

#include "transport/control_block.h"

enum am__control_kind {
    AM__NEWS = 1,  /* all that the sender knows */
    AM__HELLO,     /* asks for the receiver's news */
    AM__NO_MEMBER, /* answers a hello: the sender has left that communicator */
    AM__GOODBYE,   /* the sender's process has left all communicators, and is about to close */
    AM__STATUS,    /* on its way to the rank that started a status query */
    AM__VOTE,      /* on its way to the coordinator of a shrink */
    AM__ABSORB     /* the sender's envelopes wait for room, which the receiver is asked to make */
};

enum { AM__PEER_STATES = 4 }; /* the bits of enum am__peer_state */

/* Each field only grows, or only falls, so news can be merged in any order and any number of times.
 */
struct am__news {
    uint64_t failed_from;
    uint64_t first_leaver; /* as in the control block */
    struct am__rank_set left, states[AM__PEER_STATES];
    uint64_t inquiry;                       /* raised to have departures passed on at once */
    uint64_t query;                         /* see deadline.c */
    uint64_t ballot;                        /* see consensus.c */
    struct am__decision proposal, decision; /* the id is 0 while there is none */
    struct am__cause cause;
};

struct am__control_message {
    uint16_t kind, bytes; /* of the struct that are sent; the rest reads as zeros */
    int32_t rank;         /* whose status or vote it is */
    uint64_t communicator;
    union {
        struct am__news news;
        uint64_t all_registered; /* in a hello: whoever lacks the communicator has left it */
        struct {
            uint64_t query, entered, finished;
            int64_t silence; /* since it last polled for a peer */
            int64_t waits_for;
        } status;
        struct {
            uint64_t ballot, is_shrinking, accepted_ballot;
            struct am__decision accepted;
            struct am__rank_set cut; /* the ranks that it cannot reach */
        } vote;
    };
};

#define AM__BYTES_BEFORE(field) offsetof(struct am__control_message, field)

/* Little enough to pass a path that drops packets above the usual MTU, unless a cause is long. */
static inline size_t am__control_message_bytes(const struct am__control_message *message)
{
    switch (message->kind) {
    case AM__NEWS:
        return AM__BYTES_BEFORE(news.cause.text) + strlen(message->news.cause.text);
    case AM__STATUS:
        return AM__BYTES_BEFORE(status) + sizeof message->status;
    case AM__VOTE:
        return AM__BYTES_BEFORE(vote) + sizeof message->vote;
    default:
        return AM__BYTES_BEFORE(all_registered) + sizeof message->all_registered;
    }
}
