#include "transport/remote.h"

#include <stdlib.h>
#include <string.h>

/* Both ends know when they need the connections of a collective, so those carry both directions,
 * and the lower rank opens them. For messages each writer opens its own, which come last. Envelopes
 * are unannounced, and long messages that cross would contend for one socket's lock in the kernel.
 */
enum { ONE_WAY_CHANNELS = AM__CHANNELS - AM__ENVELOPES };
enum { CONNECTIONS_PER_PEER = AM__PAIR_CHANNELS + ONE_WAY_CHANNELS };

struct am__connection *am__connection_of(const struct am__link *link, enum am__channel channel,
                                         int peer, enum am__direction direction)
{
    struct am__connection *conns = link->remote ? atomic_load(&link->remote->conns[peer]) : NULL;
    bool is_own = channel >= AM__ENVELOPES && direction == AM__OUTGOING;
    return conns ? &conns[channel - AM__COLL_DATA + (is_own ? ONE_WAY_CHANNELS : 0)] : NULL;
}

struct am__connection *am__make_connection(struct am__link *link, enum am__channel channel,
                                           int peer, enum am__direction direction)
{
    _Atomic(struct am__connection *) *place = &link->remote->conns[peer];
    struct am__connection *none = NULL, *conns = atomic_load(place)
                                                     ? NULL
                                                     : calloc(CONNECTIONS_PER_PEER, sizeof *conns);
    for (int i = 0; conns && i < CONNECTIONS_PER_PEER; i++) {
        bool is_own = i >= AM__PAIR_CHANNELS;
        enum am__channel its = AM__COLL_DATA + i - (is_own ? ONE_WAY_CHANNELS : 0);
        bool dials = its >= AM__ENVELOPES ? is_own : link->rank < peer;
        conns[i] =
            (struct am__connection){.link = link, .peer = peer, .channel = its, .dials = dials};
    }
    if (conns && !atomic_compare_exchange_strong(place, &none, conns))
        free(conns);
    return am__connection_of(link, channel, peer, direction);
}

am_status am__remote_create(struct am__link *link, const struct am__remote_desc *remote_desc)
{
    size_t ranks = (size_t)link->size;
    struct am__remote *remote = link->remote = malloc(sizeof *remote);
    AM__CHECK_ALLOC(remote);
    *remote = (struct am__remote){
        .network = remote_desc->network,
        .peers = malloc(ranks * sizeof *remote->peers),
        .conns = calloc(ranks, sizeof *remote->conns),
    };
    AM__CHECK_ALLOC(remote->peers && remote->conns);
    memcpy(remote->peers, remote_desc->peers, ranks * sizeof *remote->peers);
    link->hosts = am__order_by_host((int[AM_MAX_RANKS]){0}, remote->peers, link->size);
    return AM_OK;
}

void am__remote_register(struct am__link *link)
{
    struct am__remote *remote = link->remote;
    remote->registered = true;
    remote->network->ops->register_link(remote->network, link);
}

const struct am__peer_info *am__peer_infos(const struct am__link *link)
{
    return link->remote ? link->remote->peers : NULL;
}

void am__remote_destroy(struct am__link *link)
{
    struct am__remote *remote = link->remote;
    free(remote->peers);
    for (int peer = 0; remote->conns && peer < link->size; peer++)
        free(atomic_load(&remote->conns[peer]));
    free(remote->conns);
    free(remote);
}

struct am__connection *am__incoming_connection(struct am__link *link, int peer, int channel)
{
    if (peer < 0 || peer >= link->size || channel < AM__COLL_DATA || channel >= AM__CHANNELS ||
        !am__is_remote(link, peer))
        return NULL;
    struct am__connection *conn = am__make_connection(link, channel, peer, AM__INCOMING);
    return conn && !conn->dials && !atomic_load(&conn->stream) ? conn : NULL;
}

void am__connection_established(struct am__connection *conn, struct am__stream *stream)
{
    atomic_store(&conn->stream, stream);
    atomic_store(&conn->dialing, false);
    am__doorbell_wake(&conn->link->doorbells[conn->link->rank]);
}

bool am__flush_channel(struct am__link *link, enum am__channel channel)
{
    struct am__remote *remote = link->remote;
    int before = remote->unflushed[channel];
    for (struct am__connection *conn = remote->used; conn && remote->unflushed[channel];
         conn = conn->next_used)
        if (conn->channel == channel)
            am__connection_flush(conn);
    return remote->unflushed[channel] < before;
}

bool am__peers_are_near(struct am__link *link)
{
    bool has_any = false;
    for (struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        if (conn->channel != AM__COLL_DATA)
            continue;
        struct am__stream *stream = atomic_load(&conn->stream);
        if (!conn->is_near && stream && stream->ops->round_trip)
            conn->is_near = stream->ops->round_trip(stream) <= AM__NEAR_ROUND_TRIP;
        if (!conn->is_near)
            return false;
        has_any = true;
    }
    return has_any;
}

void am__arm_connections(struct am__link *link)
{
    for (struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        struct am__stream *stream = atomic_load(&conn->stream);
        if (conn->ended || (!conn->in.stalled && !conn->out.stalled))
            continue;
        stream->ops->arm(stream, conn->in.stalled, conn->out.stalled);
        conn->in.stalled = conn->out.stalled = false;
    }
}

struct am__transport am__transport_to(const struct am__link *link, int peer)
{
    struct am__transport transport = {0};
    if (link->remote && am__is_remote(link, peer) && link->remote->network->ops->transport)
        transport = link->remote->network->ops->transport(link->remote->network,
                                                          link->remote->peers[peer].process);
    transport.name = transport.name ? transport.name : am__link_name(link, peer);
    return transport;
}

void am__close_connections(struct am__link *link)
{
    for (int peer = 0; peer < link->size; peer++) {
        struct am__connection *conns = atomic_load(&link->remote->conns[peer]);
        for (int i = 0; conns && i < CONNECTIONS_PER_PEER; i++)
            am__connection_close(&conns[i]);
    }
}
