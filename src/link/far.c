#include "link/far.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "link/health.h"

/* By then the network has told of a peer that has left or exited. */
#define EXPLANATION_TIME (2 * AM__SECOND)
/* How long a rank that leaves waits while none of what it has sent arrives. */
#define DELIVERY_PATIENCE (2 * AM__SECOND)
#define LONGEST_DELIVERY_NAP (5 * AM__MILLISECOND)

/* Both ends know when they need a collective's or a matched message's wire, so those two carry
 * both directions, and the lower rank opens them. Envelopes come unannounced: each writer opens
 * its own. */
static void lay_wires(struct am__link *link, int peer)
{
    struct am__wire *wires = link->far->wires + (size_t)peer * AM__WIRES_PER_PEER;
    struct am__channel *channel = &link->channels[peer];
    const enum am__lane lanes[] = {AM__DIRECT, AM__STREAM, AM__ENVELOPES, AM__ENVELOPES};
    const bool dials[] = {link->rank < peer, link->rank < peer, true, false};
    for (int i = 0; i < AM__WIRES_PER_PEER; i++)
        wires[i] =
            (struct am__wire){.link = link, .peer = peer, .lane = lanes[i], .dials = dials[i]};
    channel->out[AM__DIRECT].wire = channel->in[AM__DIRECT].wire = &wires[0];
    channel->out[AM__STREAM].wire = channel->in[AM__STREAM].wire = &wires[1];
    channel->out[AM__ENVELOPES].wire = &wires[2];
    channel->in[AM__ENVELOPES].wire = &wires[3];
}

am_status am__far_create(struct am__link *link, const struct am__span *span)
{
    size_t ranks = (size_t)link->size;
    struct am__far *far = link->far = malloc(sizeof *far);
    if (!far)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    *far = (struct am__far){
        .network = span->network,
        .seats = malloc(ranks * sizeof *far->seats),
        .wires = calloc(ranks * AM__WIRES_PER_PEER, sizeof *far->wires),
        .heard = {.failed_from = AM__NO_CALL, .ranks = calloc(ranks, sizeof *far->heard.ranks)},
    };
    if (!far->seats || !far->wires || !far->heard.ranks)
        return am__fail(AM_ERR_MEMORY, "out of memory");
    memcpy(far->seats, span->seats, ranks * sizeof *far->seats);
    return AM_OK;
}

void am__far_enrol(struct am__link *link)
{
    struct am__far *far = link->far;
    for (int peer = 0; peer < link->size; peer++)
        if (far->seats[peer].host != far->seats[link->rank].host)
            lay_wires(link, peer);
    far->enrolled = true;
    far->network->ops->enrol(far->network, link);
}

static size_t undelivered_bytes(const struct am__link *link)
{
    size_t bytes = 0;
    for (const struct am__wire *wire = link->far->used; wire; wire = wire->next_used) {
        struct am__stream *stream = atomic_load(&wire->stream);
        if (wire->out.frames && !wire->ended && stream->ops->finish &&
            !am__has_left(link, wire->peer))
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
        struct am__bells bells = {0};
        am__bell_arm(&bells, &link->bells[link->rank]);
        am__bells_sleep(&bells, nap);
        nap += nap < LONGEST_DELIVERY_NAP ? nap / 2 : 0;
    }
}

void am__absorb_from_leavers(struct am__link *link)
{
    for (int peer = 0; am__anyone_left(link) && peer < link->size; peer++) {
        for (int lane = AM__DIRECT; lane < AM__LANES && am__has_left(link, peer); lane++) {
            const struct am__wire *wire = link->channels[peer].in[lane].wire;
            struct am__stream *stream = wire ? atomic_load(&wire->stream) : NULL;
            if (stream && stream->ops->absorb)
                stream->ops->absorb(stream);
        }
    }
    am__bell_wake(&link->bells[link->rank]);
}

void am__far_destroy(struct am__link *link)
{
    struct am__far *far = link->far;
    if (far->enrolled) {
        /* A neighbour that found a failure may not have told it yet, and it must come first. */
        if (am__has_failed(link, AM__ANY_CALL))
            am__tell(link, (struct am__notice){.kind = AM__FAILURE});
        am__tell(link, (struct am__notice){.kind = AM__MEMBER});
        await_delivery(link);
        far->network->ops->withdraw(far->network, link);
    }
    free(far->seats);
    free(far->wires);
    free(far->heard.ranks);
    free(far);
}

struct am__wire *am__wire_dialed_by(struct am__link *link, int peer, int lane)
{
    if (peer < 0 || peer >= link->size || lane < AM__DIRECT || lane >= AM__LANES)
        return NULL;
    struct am__wire *wire = link->channels[peer].in[lane].wire;
    return wire && !wire->dials && !atomic_load(&wire->stream) ? wire : NULL;
}

void am__connect(struct am__wire *wire, struct am__stream *stream)
{
    atomic_store(&wire->stream, stream);
    atomic_store(&wire->dialing, false);
    am__absorb_from_leavers(wire->link);
}

bool am__flush_lane(struct am__link *link, enum am__lane lane)
{
    struct am__far *far = link->far;
    int before = far->unflushed[lane];
    for (struct am__wire *wire = far->used; wire && far->unflushed[lane]; wire = wire->next_used)
        if (wire->lane == lane)
            am__wire_flush(wire);
    return far->unflushed[lane] < before;
}

void am__arm_wires(struct am__link *link)
{
    for (struct am__wire *wire = link->far->used; wire; wire = wire->next_used) {
        struct am__stream *stream = atomic_load(&wire->stream);
        if (wire->ended || (!wire->in.stalled && !wire->out.stalled))
            continue;
        stream->ops->arm(stream, wire->in.stalled, wire->out.stalled);
        wire->in.stalled = wire->out.stalled = false;
    }
}

/* A peer that left after the collective at hand has sent its part, so that was lost on the way. */
static bool is_explained(const struct am__link *link, const struct am__wire *wire)
{
    return am__has_left(link, wire->peer) &&
           (wire->lane != AM__DIRECT ||
            atomic_load(&link->members[wire->peer].finished) < am__next_collective(link));
}

struct am__transport am__transport_to(const struct am__link *link, int peer)
{
    struct am__transport transport = {0};
    if (link->far && am__is_far(link, peer) && link->far->network->ops->transport)
        transport =
            link->far->network->ops->transport(link->far->network, link->far->seats[peer].process);
    transport.name = transport.name ? transport.name : am__link_name(link, peer);
    return transport;
}

void am__check_wires(struct am__link *link, int64_t now)
{
    for (struct am__wire *wire = link->far->used; wire; wire = wire->next_used) {
        if (!wire->ended || now - wire->ended < EXPLANATION_TIME || is_explained(link, wire) ||
            am__has_failed(link, AM__ANY_CALL))
            continue;
        struct am__transport transport = am__transport_to(link, wire->peer);
        am__report_now(link, am__fail(AM_ERR_UNREACHABLE,
                                      "the %s connection between rank %d and rank %d broke%s%s",
                                      transport.name, link->rank, wire->peer,
                                      transport.failure ? ": " : "",
                                      transport.failure ? transport.failure : ""));
    }
}

void am__close_wires(struct am__link *link)
{
    for (size_t i = 0; i < (size_t)link->size * AM__WIRES_PER_PEER; i++)
        am__wire_close(&link->far->wires[i]);
}
