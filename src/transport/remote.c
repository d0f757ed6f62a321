#include "transport/remote.h"

#include <stdlib.h>
#include <string.h>

#include "fault/failure_state.h"
#include "os/clock.h"

/* By then the network has told of a peer that has left or exited. */
#define EXPLANATION_TIME (2 * AM__SECOND)
/* How long a rank that leaves waits while none of what it has sent arrives. */
#define DELIVERY_PATIENCE (2 * AM__SECOND)
#define LONGEST_DELIVERY_NAP (5 * AM__MILLISECOND)

/* Both ends know when they need a collective's or a matched message's wire, so those two carry
 * both directions, and the lower rank opens them. Envelopes come unannounced: each writer opens
 * its own. */
static void lay_out_connections(struct am__link *link, int peer)
{
    struct am__connection *conns = link->remote->conns + (size_t)peer * AM__CONNECTIONS_PER_PEER;
    struct am__endpoint *endpoint = &link->endpoints[peer];
    const enum am__channel channels[] = {AM__COLL_DATA, AM__P2P_DATA, AM__ENVELOPES, AM__ENVELOPES};
    const bool dials[] = {link->rank < peer, link->rank < peer, true, false};
    for (int i = 0; i < AM__CONNECTIONS_PER_PEER; i++)
        conns[i] = (struct am__connection){
            .link = link, .peer = peer, .channel = channels[i], .dials = dials[i]};
    endpoint->out[AM__COLL_DATA].conn = endpoint->in[AM__COLL_DATA].conn = &conns[0];
    endpoint->out[AM__P2P_DATA].conn = endpoint->in[AM__P2P_DATA].conn = &conns[1];
    endpoint->out[AM__ENVELOPES].conn = &conns[2];
    endpoint->in[AM__ENVELOPES].conn = &conns[3];
}

am_status am__remote_create(struct am__link *link, const struct am__remote_desc *remote_desc)
{
    size_t ranks = (size_t)link->size;
    struct am__remote *remote = link->remote = malloc(sizeof *remote);
    if (!remote)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    *remote = (struct am__remote){
        .network = remote_desc->network,
        .peers = malloc(ranks * sizeof *remote->peers),
        .conns = calloc(ranks * AM__CONNECTIONS_PER_PEER, sizeof *remote->conns),
        .heard = {.failed_from = AM__NO_CALL, .ranks = calloc(ranks, sizeof *remote->heard.ranks)},
    };
    if (!remote->peers || !remote->conns || !remote->heard.ranks)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    memcpy(remote->peers, remote_desc->peers, ranks * sizeof *remote->peers);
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

static size_t undelivered_bytes(const struct am__link *link)
{
    size_t bytes = 0;
    for (const struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        struct am__stream *stream = atomic_load(&conn->stream);
        if (conn->out.frames && !conn->ended && stream->ops->finish &&
            !am__has_left(link, conn->peer))
            bytes += stream->ops->finish(stream);
    }
    return bytes;
}

/* Sends have succeeded whose bytes are still in this host's kernel. The peers have been told that
 * this rank leaves, so their networks take the bytes, whether or not they are in a call. */
static void await_delivery(struct am__link *link)
{
    size_t least = SIZE_MAX;
    int64_t deadline = 0, nap = 50 * AM__MICROSECOND;
    for (size_t bytes; !am__has_failed(link, AM__ANY_CALL) && (bytes = undelivered_bytes(link));) {
        if (bytes < least)
            deadline = am__now() + DELIVERY_PATIENCE;
        else if (am__now() >= deadline)
            return;
        least = am__min(least, bytes);
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        am__doorbells_sleep(&doorbells, nap);
        nap += nap < LONGEST_DELIVERY_NAP ? nap / 2 : 0;
    }
}

void am__drain_leavers(struct am__link *link)
{
    for (int peer = 0; am__anyone_left(link) && peer < link->size; peer++) {
        for (int channel = AM__COLL_DATA; channel < AM__CHANNELS && am__has_left(link, peer);
             channel++) {
            const struct am__connection *conn = link->endpoints[peer].in[channel].conn;
            struct am__stream *stream = conn ? atomic_load(&conn->stream) : NULL;
            if (stream && stream->ops->absorb)
                stream->ops->absorb(stream);
        }
    }
    am__doorbell_wake(&link->doorbells[link->rank]);
}

void am__remote_destroy(struct am__link *link)
{
    struct am__remote *remote = link->remote;
    if (remote->registered) {
        /* A neighbour that found a failure may not have told it yet, and it must come first. */
        if (am__has_failed(link, AM__ANY_CALL))
            am__notify(link, (struct am__control_message){.kind = AM__FAILURE});
        am__notify(link, (struct am__control_message){.kind = AM__MEMBER});
        await_delivery(link);
        remote->network->ops->unregister_link(remote->network, link);
    }
    free(remote->peers);
    free(remote->conns);
    free(remote->heard.ranks);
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
    am__drain_leavers(conn->link);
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

/* A peer that left after the collective at hand has sent its part, so that was lost on the way. */
static bool is_explained(const struct am__link *link, const struct am__connection *conn)
{
    return am__has_left(link, conn->peer) &&
           (conn->channel != AM__COLL_DATA ||
            atomic_load(&link->members[conn->peer].finished) < am__next_collective(link));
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

void am__check_connections(struct am__link *link, int64_t now)
{
    for (struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        if (!conn->ended || now - conn->ended < EXPLANATION_TIME || is_explained(link, conn) ||
            am__has_failed(link, AM__ANY_CALL))
            continue;
        struct am__transport transport = am__transport_to(link, conn->peer);
        am__report_now(link, am__fail(AM_ERR_UNREACHABLE,
                                      "the %s connection between rank %d and rank %d broke%s%s",
                                      transport.name, link->rank, conn->peer,
                                      transport.failure ? ": " : "",
                                      transport.failure ? transport.failure : ""));
    }
}

void am__close_connections(struct am__link *link)
{
    for (size_t i = 0; i < (size_t)link->size * AM__CONNECTIONS_PER_PEER; i++)
        am__connection_close(&link->remote->conns[i]);
}
