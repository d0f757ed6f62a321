/* One lane to a rank on another host: the link's four verbs over a stream, which opens on first
 * use. A frame is a stamp and its payload, padded to 8 bytes. The stream's own flow control stands
 * in for credits, which is why lanes do not share a stream. */
#ifndef AM_LINK_WIRE_H
#define AM_LINK_WIRE_H

#include <stdatomic.h>

#include "link/stream.h"
#include "link/tuning.h"

struct am__link;

/* The bytes start..end of a buffer wait to be read, or to be sent. */
struct am__backlog {
    char *buffer;
    size_t start, end;
    uint64_t frames;
    bool stalled; /* the stream had nothing, or no room, when last tried */
};

struct am__wire {
    struct am__link *link;
    int peer;
    enum am__lane lane;
    bool dials;                          /* this end, and not the other, opens it */
    _Atomic(struct am__stream *) stream; /* set by the network */
    _Atomic bool dialing;                /* a stream is on its way */

    bool used;
    struct am__wire *next_used;
    struct am__backlog in, out;
    bool unflushed;
    int64_t ended; /* when that was found, or 0 */
};

void *am__wire_reserve(struct am__wire *wire);
void am__wire_publish(struct am__wire *wire, size_t bytes);
const void *am__wire_peek(struct am__wire *wire);
void am__wire_release(struct am__wire *wire);

/* Reserves, fills and publishes, copying only what the stream does not take at once. */
bool am__wire_send(struct am__wire *wire, const void *payload, size_t bytes);

/* Whether all that was published is on its way. A call must not finish before that. */
bool am__wire_flush(struct am__wire *wire);

/* Of a peer that has left: whether nothing more can arrive. */
bool am__wire_exhausted(const struct am__wire *wire);

/* Whether it is exhausted because it broke, so that frames may have been lost. */
bool am__wire_truncated(const struct am__wire *wire);

void am__wire_close(struct am__wire *wire);

#endif
