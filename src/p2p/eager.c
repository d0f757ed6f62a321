#include "p2p/eager.h"

void am__send_credit(struct am__p2p *p2p, struct am__p2p_peer *peer)
{
    struct am__link *link = p2p->link;
    if (am__has_left(link, peer->rank) || am__has_failed(link, AM__ANY_CALL))
        return;
    struct am__envelope *envelope =
        am__queue_reserve(link, &peer->envelopes, peer->rank, sizeof *envelope);
    if (envelope) {
        *envelope = (struct am__envelope){AM__CREDIT, .count = peer->consumed};
        peer->told = peer->consumed;
        am__queue_publish(link, &peer->envelopes, peer->rank, sizeof *envelope);
    }
    p2p->owes_credit |= !envelope || !am__flush(link, AM__ENVELOPES, peer->rank);
}

void am__p2p_retry_credit(struct am__p2p *p2p)
{
    struct am__link *link = p2p->link;
    p2p->owes_credit = false;
    for (int rank = 0; rank < link->size && !am__has_failed(link, AM__ANY_CALL); rank++) {
        struct am__p2p_peer *peer = p2p->peers[rank];
        if (peer && am__owes_credit(link, peer))
            am__send_credit(p2p, peer);
        else if (peer && peer->told && !am__has_left(link, rank))
            p2p->owes_credit |= !am__flush(link, AM__ENVELOPES, rank);
    }
}

void am__await_credit(struct am__p2p *p2p, struct am__task *send)
{
    struct am__p2p_peer *peer = p2p->peers[send->call.peer];
    /* One that no credit can cover must not hold up the others. */
    if (send->p2p.data.end + AM__EAGER_OVERHEAD <= p2p->link->tuning.credit_window)
        am__list_append(&peer->deferred, &send->queued);
    am__take_credit(p2p, peer,
                    peer->credited); /* which may have come while the RTS found no room */
}

void am__queue_payload(struct am__p2p *p2p, struct am__task *send)
{
    struct am__p2p_peer *peer = p2p->peers[send->call.peer];
    am__forget_task(&p2p->matcher, send);
    am__spend_credit(peer, send->p2p.data.end);
    send->p2p.state = AM__PAYLOAD;
    send->stats.steps++;
    am__list_remove(&send->queued);
    am__list_append(&peer->outbox, &send->queued);
}

void am__take_credit(struct am__p2p *p2p, struct am__p2p_peer *peer, uint64_t credited)
{
    peer->credited = credited;
    for (struct am__task *send; (send = am__first_task(&peer->deferred)) &&
                                am__has_credit(p2p->link, peer, send->p2p.data.end);)
        am__queue_payload(p2p, send);
}
