/* What the ranks of a communicator tell each other beside their calls, when they share no memory to
 * read it from. Whoever learns something new passes it on, so a notice survives the loss of any
 * rank. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "transport/link.h"

enum am__control_kind {
    AM__FAILURE = 1, /* the communicator has failed */
    AM__MEMBER,      /* a rank's own record: on leaving, on shrinking, and to answer a roll call */
    AM__GONE,        /* what has become of a rank */
    AM__STATUS_QUERY /* a deadline has passed, and someone is to blame */
};

struct am__control_message {
    uint32_t kind;
    int32_t rank; /* whom it is about */
    uint64_t communicator;
    union {
        struct {
            uint64_t from;
            struct am__cause cause;
        } failure;
        struct {
            uint64_t version, entered, finished, ballot;
            int64_t silence; /* since it last polled for a peer */
            /* The first rank to leave, or -1. Its own notice may be overtaken by that of a rank
             * that left because of it. */
            int64_t early_leaver;
            uint64_t leaver_finished;
            int32_t waits_for;
            uint16_t left, decided;
            struct am__decision decision;
        } member;
        struct {
            int32_t state, witness, error;
        } gone;
        uint64_t roll;
    };
};

/* What one rank has passed on so far. */
struct am__heard {
    uint64_t failed_from, roll;
    int64_t roll_time;
    struct {
        uint64_t version;
        int state;
    } ranks[];
};

/* How much of the struct a kind uses; 0 for an unknown kind. */
size_t am__control_message_bytes(uint32_t kind);

/* For the link's own rank. A link on one host has nobody to tell. */
void am__notify(struct am__link *link, struct am__control_message notice);

/* For the network, which calls these one at a time for a link. */
void am__compose(struct am__link *link, struct am__control_message *notice);
bool am__is_news(struct am__link *link,
                 const struct am__control_message *notice); /* false if invalid */
void am__hear(struct am__link *link, const struct am__control_message *notice);
