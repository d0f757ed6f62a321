#include "transport/remote.h"

#include <stdlib.h>
#include <string.h>

/* Both ends know when they need the connections of a collective or a matched message, so those
 * carry both directions, and the lower rank opens them. Envelopes come unannounced: each writer
 * opens its own. */
static void lay_out_connections(struct am__link *link, int peer)
{
    struct am__connection *conns = link->remote->conns + (size_t)peer * AM__CONNECTIONS_PER_PEER;
    struct am__endpoint *endpoint = &link->endpoints[peer];
    const enum am__channel channels[] = {AM__ENVELOPES, AM__ENVELOPES, AM__COLL_DATA, AM__RESULTS,
                                         AM__P2P_DATA};
    for (int i = 0; i < AM__CONNECTIONS_PER_PEER; i++) {
        bool dials = channels[i] == AM__ENVELOPES ? i == 0 : link->rank < peer;
        conns[i] = (struct am__connection){
            .link = link, .peer = peer, .channel = channels[i], .dials = dials};
        endpoint->out[channels[i]].conn = endpoint->in[channels[i]].conn = &conns[i];
    }
    endpoint->out[AM__ENVELOPES].conn = &conns[0];
}

am_status am__remote_create(struct am__link *link, const struct am__remote_desc *remote_desc)
{
    size_t ranks = (size_t)link->size;
    struct am__remote *remote = link->remote = malloc(sizeof *remote);
    AM__CHECK_ALLOC(remote);
    *remote = (struct am__remote){
        .network = remote_desc->network,
        .peers = malloc(ranks * sizeof *remote->peers),
        .conns = calloc(ranks * AM__CONNECTIONS_PER_PEER, sizeof *remote->conns),
    };
    AM__CHECK_ALLOC(remote->peers && remote->conns);
    memcpy(remote->peers, remote_desc->peers, ranks * sizeof *remote->peers);
    link->hosts = am__order_by_host((int[AM_MAX_RANKS]){0}, remote->peers, link->size);
    return AM_OK;
}

void am__remote_register(struct am__link *link)
{
    struct am__remote *remote = link->remote;
    for (int peer = 0; peer < link->size; peer++)
        if (remote->peers[peer].host != remote->peers[link->rank].host)
            lay_out_connections(link, peer);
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
    free(remote->conns);
    free(remote);
}

struct am__connection *am__incoming_connection(struct am__link *link, int peer, int channel)
{
    if (peer < 0 || peer >= link->size || channel < AM__COLL_DATA || channel >= AM__CHANNELS)
        return NULL;
    struct am__connection *conn = link->endpoints[peer].in[channel].conn;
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
    for (size_t i = 0; i < (size_t)link->size * AM__CONNECTIONS_PER_PEER; i++)
        am__connection_close(&link->remote->conns[i]);
}
