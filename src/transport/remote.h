/* The part of a link that reaches other hosts. Such a link still shares a segment with the ranks
 * on its own host; the network keeps that segment's records of the others up to date. */
#pragma once

#include "transport/link.h"

struct am__control_message;

struct am__network {
    const struct am__network_ops *ops;
    const char *name;
    bool encrypts;
    pthread_mutex_t lock; /* the network, and the gossip of every link */
};

/* None of these blocks for long, and any thread may call them. */
struct am__network_ops {
    /* The network opens a registered link's connections, and brings it control messages. */
    void (*register_link)(struct am__network *network, struct am__link *link);
    void (*unregister_link)(struct am__network *network, struct am__link *link);
    /* Sooner or later calls am__connection_established, here and at the other end, unless the peer
     * is gone. */
    void (*dial)(struct am__network *network, struct am__connection *conn);
    /* Asks the other end to absorb what comes on a connection for envelopes: see stream.h. */
    void (*ask_to_absorb)(struct am__network *network, struct am__connection *conn);
    /* Optional. */
    struct am__transport (*transport)(struct am__network *network, int process);

    /* The caller of the rest holds the lock. */

    /* Makes sure that this very rank hears of the peer's end, and that its loss is a failure. */
    void (*need)(struct am__network *network, struct am__link *link, int peer);
    /* Opens a control connection unless there is one. A lost process is only dialed `again`. */
    void (*monitor)(struct am__network *network, int process, bool again);
    bool (*is_lost)(struct am__network *network, int process);
    /* Does nothing unless a control connection is open, or being dialed. */
    void (*send)(struct am__network *network, int process,
                 const struct am__control_message *message);
};

/* What a communicator that spans hosts is made from. */
struct am__remote_desc {
    struct am__network *network;
    const struct am__peer_info *peers;
};

enum am__direction { AM__INCOMING, AM__OUTGOING };

struct am__remote {
    struct am__network *network;
    struct am__peer_info *peers;
    /* By peer: NULL, or all connections with it. The caller or the network makes them at need. */
    _Atomic(struct am__connection *) *conns;
    struct am__connection *used;
    int unflushed[AM__CHANNELS];
    struct am__gossip *gossip;        /* the fault layer's */
    struct am__link *next_registered; /* the network's to use */
    bool registered;
    bool absorbs_envelopes; /* on some connection; under the network's lock */
};

am_status am__remote_create(struct am__link *link, const struct am__remote_desc *remote_desc);

/* Once the link lies where it will stay. */
void am__remote_register(struct am__link *link);
void am__remote_destroy(struct am__link *link);

/* For the network, as it unregisters a link: the streams are its own. */
void am__close_connections(struct am__link *link);

/* NULL for a local peer, and for one that no connection has been needed with. */
struct am__connection *am__connection_of(const struct am__link *link, enum am__channel channel,
                                         int peer, enum am__direction direction);
/* To a remote peer. It is not opened before it is used. NULL: out of memory. */
struct am__connection *am__make_connection(struct am__link *link, enum am__channel channel,
                                           int peer, enum am__direction direction);

/* Of a peer that has left: whether all that it published can be peeked at now. */
static inline bool am__all_arrived(const struct am__link *link, enum am__channel channel, int peer)
{
    const struct am__connection *conn = am__connection_of(link, channel, peer, AM__INCOMING);
    return !conn || am__connection_exhausted(conn);
}

/* The connection that a peer dials, or NULL if it is not the peer's to open, or is open. */
struct am__connection *am__incoming_connection(struct am__link *link, int peer, int channel);
void am__connection_established(struct am__connection *conn, struct am__stream *stream);

/* Returns whether a connection that was behind has caught up. */
bool am__flush_channel(struct am__link *link, enum am__channel channel);

/* Whether this rank has connections for collectives, and all have a short round trip. */
bool am__peers_are_near(struct am__link *link);

/* Before a sleep: has the link's doorbell rung when a stalled connection can move. */
void am__arm_connections(struct am__link *link);

static inline void am__monitor_peer(struct am__link *link, int peer)
{
    struct am__network *network = link->remote->network;
    pthread_mutex_lock(&network->lock);
    network->ops->need(network, link, peer);
    pthread_mutex_unlock(&network->lock);
}

/* Its name is never NULL. */
struct am__transport am__transport_to(const struct am__link *link, int peer);

static inline const char *am__link_name(const struct am__link *link, int peer)
{
    return link->remote && (peer < 0 || am__is_remote(link, peer)) ? link->remote->network->name
                                                                   : "memory";
}
