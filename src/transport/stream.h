/* An ordered, reliable stream of bytes to one rank, in both directions. Nothing blocks. One thread
 * at a time uses a stream. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum { AM__ENDED = -1 }; /* the other end has closed and all that it sent is read; or it broke */

/* What is known of the way that streams take to one process. Either text may be NULL. Both last as
 * long as the network. */
struct am__transport {
    const char *name; /* as am_comm_transport gives it */
    const char *failure;
};

/* For how long a stream takes all that comes into this process's memory, so that the other end need
 * not wait for a reader. */
enum am__absorption {
    AM__AS_BEFORE,
    AM__UNTIL_READ, /* until its owner next receives */
    AM__TO_THE_END  /* the other end is leaving */
};

struct am__stream {
    const struct am__stream_ops *ops;
    bool truncated; /* it has ended by breaking, so bytes that were sent may be missing */
    int failure; /* why it has ended, if the fault is here: EBADMSG for altered bytes, or ENOMEM */
};

struct am__stream_ops {
    /* Both give the bytes that they moved, which may be 0, or AM__ENDED. A stream holds a bounded
     * number of bytes that the other end has neither received nor absorbed. */
    ssize_t (*send)(struct am__stream *stream, const struct iovec *pieces, int count);
    ssize_t (*receive)(struct am__stream *stream, void *to, size_t room);

    /* Whether what has been sent needs no more steps from this process but `finish`. That must
     * come true without the other rank's calling the library. NULL: always. */
    bool (*settled)(struct am__stream *stream);

    /* Wakes the owner's doorbell once, when receiving, or sending and settling, is worth trying
     * again; at once if it is already. */
    void (*arm)(struct am__stream *stream, bool receiving, bool sending);

    /* Frees the stream without waiting for the peer. The doorbell is not touched afterwards. */
    void (*close)(struct am__stream *stream);

    /* Ends the sending, and gives the bytes that have yet to reach the other host. NULL where
     * settled bytes have arrived already. */
    size_t (*finish)(struct am__stream *stream);

    /* Any thread may call this one, and must then wake the owner. While it gives true, it must be
     * called again at each of the stream's events. Optional. */
    bool (*absorb)(struct am__stream *stream, enum am__absorption how_long);

    /* The least time that an answer takes, in nanoseconds. Optional. */
    int64_t (*round_trip)(struct am__stream *stream);
};
