/* A data connection: one channel to a rank on another host. It offers a link's four operations over
 * a stream, which opens on first use. A frame is a stamp and its payload, both padded. The
 * stream's own flow control stands in for credits, which is why channels do not share a stream. */
#pragma once

#include <stdatomic.h>

#include "topo/tuning.h"
#include "transport/stream.h"

struct am__link;

/* The bytes start..end of a buffer wait to be read, or to be sent. */
struct am__frame_buffer {
    char *buffer;
    size_t start, end;
    size_t room; /* for a payload; it grows with the frames */
    uint64_t frames;
    /* Of an unfinished frame that bypasses the buffer: its payload's length, or else 0; and how
     * much of it has passed. */
    size_t length, passed;
    bool stalled; /* the stream had nothing, or no room, when last tried */
};

struct am__connection {
    struct am__link *link;
    int peer;
    enum am__channel channel;
    bool dials;                          /* this end, and not the other, opens it */
    _Atomic(struct am__stream *) stream; /* set by the network */
    _Atomic bool dialing;                /* a stream is on its way */

    bool used;
    struct am__connection *next_used;
    struct am__frame_buffer in, out;
    bool unflushed;
    bool is_near;               /* its round trip has been found short */
    int64_t full_since, ask_at; /* of a stream that takes no more envelopes; the first is else 0 */
    int64_t ended;              /* when that was found, or 0 */
};

void *am__frame_reserve(struct am__connection *conn, size_t bytes);
void am__frame_publish(struct am__connection *conn, size_t bytes);
const void *am__frame_peek(struct am__connection *conn);
void am__frame_release(struct am__connection *conn);

/* These two move a frame between the stream and the caller's memory, which they touch only while
 * they run. They give its length once all of it has passed. Until then they give 0, and the caller
 * must come again with the same address and no fewer bytes, before it moves any other frame that
 * way. A frame that is longer than `room` is left to am__frame_peek, and gives SIZE_MAX. */
size_t am__frame_send(struct am__connection *conn, const void *payload, size_t bytes);
size_t am__frame_receive(struct am__connection *conn, void *to, size_t room);

/* Whether all that was published is on its way. A call must not finish before that. */
bool am__connection_flush(struct am__connection *conn);

/* Of a peer that has left: whether nothing more can arrive. */
bool am__connection_exhausted(const struct am__connection *conn);

/* Whether it is exhausted because it broke, so that frames may have been lost. */
bool am__connection_truncated(const struct am__connection *conn);

void am__connection_close(struct am__connection *conn);
