/* Eager messages, and the credit that limits them. Each costs its bytes and an allowance for what
 * its receiver keeps beside them. A sender may be ahead of its receiver by a window of such costs.
 * Credit comes back in batches.
 *
 * A message past the window is deferred: an RTS keeps its place, and its payload follows in an
 * envelope of its own once either a CTS or credit has come. The credit may have been on its way all
 * along, and the receiver may by now wait for something else. */
#pragma once

#include "p2p/p2p.h"

enum { AM__EAGER_OVERHEAD = 256 };

_Static_assert(sizeof(am_message) + sizeof(struct am__envelope) <= AM__EAGER_OVERHEAD, "is kept");

/* If the channel is full or not yet open, it sets p2p->owes_credit. */
void am__send_credit(struct am__p2p *p2p, struct am__p2p_peer *peer);

/* For a deferred send: its RTS is out; its CTS has come; credit has come for the peer. */
void am__await_credit(struct am__p2p *p2p, struct am__task *send);
void am__queue_payload(struct am__p2p *p2p, struct am__task *send);
void am__take_credit(struct am__p2p *p2p, struct am__p2p_peer *peer, uint64_t credited);

static inline size_t am__eager_limit(const struct am__link *link, int peer)
{
    return am__is_remote(link, peer) ? link->tuning.remote_eager : link->tuning.eager;
}

static inline bool am__has_credit(const struct am__link *link, const struct am__p2p_peer *peer,
                                  size_t bytes)
{
    return peer->spent + bytes + AM__EAGER_OVERHEAD - peer->credited <= link->tuning.credit_window;
}

static inline bool am__owes_credit(const struct am__link *link, const struct am__p2p_peer *peer)
{
    return peer->consumed - peer->told >= link->tuning.credit_batch;
}

/* Both count a message. The second is for one that has been received. */
static inline void am__spend_credit(struct am__p2p_peer *peer, size_t bytes)
{
    peer->spent += bytes + AM__EAGER_OVERHEAD;
}

static inline void am__earn_credit(struct am__p2p *p2p, struct am__p2p_peer *peer, size_t bytes)
{
    peer->consumed += bytes + AM__EAGER_OVERHEAD;
    if (AM__UNLIKELY(am__owes_credit(p2p->link, peer)))
        am__send_credit(p2p, peer);
}

static inline size_t am__eager_length(size_t bytes)
{
    return bytes + (bytes <= AM__SHORT_MESSAGE ? offsetof(struct am__envelope, short_payload)
                                               : sizeof(struct am__envelope));
}

/* Sends contiguous bytes to a peer on this host, with no task. False leaves it to the protocol. */
static inline bool am__send_at_once(struct am__link *link, struct am__p2p_peer *peer, int tag,
                                    am_dtype dtype, size_t count, const void *data, size_t bytes)
{
    if (bytes > link->tuning.eager || am__is_remote(link, peer->rank) ||
        !am__list_empty(&peer->outbox) || !am__has_credit(link, peer, bytes))
        return false;
    size_t length = am__eager_length(bytes);
    struct am__envelope *envelope = am__queue_reserve(link, &peer->envelopes, peer->rank, length);
    if (!envelope)
        return false;
    /* The payload first: the receiver polls the first line, and would take it back meanwhile. */
    if (bytes)
        memcpy(am__eager_payload(envelope, bytes), data, bytes);
    envelope->kind = AM__EAGER;
    envelope->tag = tag;
    envelope->dtype = dtype;
    envelope->count = count;
    am__queue_publish(link, &peer->envelopes, peer->rank, length);
    am__spend_credit(peer, bytes);
    return true;
}
