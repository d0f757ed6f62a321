/* The state of one end of a stream. Everything here needs the worker's lock.
 *
 * A channel begins when its stream opens, or earlier with its first parcel: what the other end
 * sends must settle though this end has not opened yet. */
#pragma once

#include "transport/fabric.h"
#include "transport/ucx/worker.h"

/* The room that one direction's unread parcels may take. */
enum { WINDOW = 8 * LARGEST_PARCEL };

struct outbound {
    uint64_t sent, arrived; /* parcels */
    uint64_t spent, freed;  /* room */
    bool stalled, settling; /* what the owner was last refused */
};

struct inbound {
    struct am__node ready;
    struct am__node early; /* in order, but behind a gap: small parcels overtake large ones */
    uint64_t arrived;
    uint64_t spent, freed, reported; /* room */
};

struct channel {
    struct am__stream stream;
    struct am__node node;
    struct worker *worker;
    struct am__fabric_end end; /* before the stream opens, only tag_in */
    struct peer *peer;         /* NULL before the stream opens */
    struct outbound out;
    struct inbound in;
    bool ended;
    bool wakes_for_receiving, wakes_for_sending;
    int64_t line_checked; /* roughly when; 0 if it may have woken the owner since */
};

struct channel *channel_find(struct worker *worker, uint64_t tag_in);

/* NULL without memory. */
struct channel *channel_create(struct worker *worker, uint64_t tag_in);
void channel_destroy(struct channel *channel);
bool channel_was_closed(const struct worker *worker, uint64_t tag_in);

bool channel_has_room(const struct channel *channel, size_t bytes);
bool channel_is_settled(const struct channel *channel);

/* Wakes the owner, if what it waits for is worth trying. */
void channel_notify(struct channel *channel);
void channel_end(struct channel *channel);
