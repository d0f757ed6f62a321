/* Carries a short piece from every rank to every other, in one step for each level of teams. At
 * each level a rank passes its pieces to their receivers' holders there (topo/teams.h), all those
 * for one holder in one message. With teams of equal size that is at most 7 messages and N pieces
 * for each level: Bruck's algorithm with a radix of 8, cut at the hosts, so that a host's pieces
 * for another are gathered before they leave. Any change here needs a new AM__WIRE_VERSION. */
#pragma once

#include "coll/collective.h"

/* Its payload follows, padded to 8 bytes. */
struct am__piece {
    uint16_t sender, receiver;
    uint32_t bytes;
    uint64_t length; /* of the sender's part for the receiver, whose payload may come otherwise */
};

struct am__router {
    size_t longest; /* payload */
    int level;
    char *held, *outbox;
    size_t bytes, room; /* of `held` */
    struct am__router_stop {
        uint16_t level, next; /* for a receiver: up to which level this rank holds it; who then */
        uint16_t sends_at, receives_at;  /* for a peer: the level at which they do, or 0 */
        size_t out, out_end, in, in_end; /* the messages to and from it; in_end is 0 until known */
        size_t received;
    } * ranks; /* set by the caller */
    int partner_count;
    uint16_t partners[AM_MAX_RANKS]; /* the peers of all levels */
};

/* Takes its memory from am__scratch. */
am_status am__router_init(struct am__router *router, struct am__collective *call, size_t longest);

/* Before the first step. Returns where the payload goes. */
void *am__router_add(struct am__router *router, struct am__piece piece);

/* Once `level` is past the top, what is held is the pieces for this rank. */
bool am__router_step(struct am__router *router, struct am__collective *call);

/* The piece after `at`, or with NULL the first. */
const struct am__piece *am__next_piece(const struct am__router *router, const struct am__piece *at);
