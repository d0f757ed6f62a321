/* Control messages: what ranks on different hosts tell each other beside their calls, about
 * failures, departures and shrinking. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "transport/link.h"

enum am__control_kind {
    AM__FAILURE = 1, /* the communicator has failed */
    AM__MEMBER, /* a rank's own record: on leaving, on shrinking, and to answer a status query */
    AM__GONE,   /* what has become of a rank */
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
            /* The first rank to leave, or -1. Its own control message may be overtaken by that of a
             * rank that left because of it. */
            int64_t early_leaver;
            uint64_t leaver_finished;
            int32_t waits_for;
            uint16_t left, decided;
            struct am__decision decision;
        } member;
        struct {
            int32_t state, witness, error;
        } gone;
        uint64_t query;
    };
};

/* What one rank has passed on so far. */
struct am__flood_state {
    uint64_t failed_from, query;
    int64_t query_time;
    struct {
        uint64_t version;
        int state;
    } ranks[];
};

/* How much of the struct a kind uses; 0 for an unknown kind. */
size_t am__control_message_bytes(uint32_t kind);

/* For the link's own rank. A link on one host has nobody to tell. */
void am__notify(struct am__link *link, struct am__control_message message);

/* For the network, with its lock. The first fills a message in and sends it on its way. */
void am__flood(struct am__link *link, struct am__control_message *message);
void am__receive_message(struct am__link *link, const struct am__control_message *message,
                         int source);
bool am__is_neighbour(const struct am__link *link, int rank);

/* The steps of those. Nothing invalid is news. */
void am__fill_message(struct am__link *link, struct am__control_message *message);
bool am__is_news(struct am__link *link, const struct am__control_message *message);
void am__apply_message(struct am__link *link, const struct am__control_message *message);
