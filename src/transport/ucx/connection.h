/* A connection is one end of a byte stream over UCX, with credit-based flow control: the sender
 * may have one window of unread messages at the receiver, beside those absorbed. Its owner, the
 * library, uses it through stream.c. All but stream_open needs the worker's lock.
 *
 * A connection begins when its stream opens, or earlier with its first message: what the other
 * end sends must be acknowledged though this end has not opened yet. */
#pragma once

#include "transport/fabric.h"
#include "transport/ucx/worker.h"

/* The room that one direction's unread messages may take. */
enum { WINDOW = 8 * LARGEST_BUFFER };

struct outbound {
    uint64_t sent, arrived; /* messages */
    uint64_t used, freed;   /* room */
    bool stalled, settling; /* what the owner was last refused */
};

struct inbound {
    struct am__node ready;
    struct am__node out_of_order; /* sorted, behind a gap: small messages overtake large ones */
    uint64_t arrived;
    uint64_t used, read, freed, reported; /* room; what is absorbed is freed before it is read */
    bool absorbing;
};

struct connection {
    struct am__stream stream;
    struct am__node node;
    struct worker *worker;
    struct am__fabric_end end; /* before the stream opens, only tag_in */
    struct peer *peer;         /* NULL before the stream opens */
    struct outbound out;
    struct inbound in;
    bool ended;
    bool wakes_for_receiving, wakes_for_sending;
    int64_t tcp_checked; /* roughly when; 0 if it may have woken the owner since */
};

/* As am__fabric's `open`. */
struct am__stream *stream_open(void *fabric, const struct am__fabric_end *end);

struct connection *connection_find(struct worker *worker, uint64_t tag_in);

/* NULL without memory. */
struct connection *connection_create(struct worker *worker, uint64_t tag_in);
void connection_destroy(struct connection *conn);
/* Whether data for an unknown tag starts a connection: not if that was closed lately. */
bool connection_may_begin(const struct worker *worker, uint64_t tag_in);

bool connection_has_room(const struct connection *conn, size_t bytes);
bool connection_is_settled(const struct connection *conn);

/* Wakes the owner, if what it waits for is worth trying. */
void connection_notify(struct connection *conn);
void connection_end(struct connection *conn);
