/* The fast path of small messages within a host, which bypasses the protocol's tasks. Each function
 * that returns false has changed nothing, and leaves the message to the general path. */
#pragma once

#include "comm/fast_path.h"
#include "comm/request.h"
#include "p2p/eager.h"

/* A send or a receive on a contiguous buffer. */
struct am__flat_message {
    am_kind kind;
    const void *data;
    size_t count;
    am_dtype dtype;
    int peer, tag;
    am_envelope *envelope;
    bool up_to;
};

/* For a blocking call, which then needs no lock. */
static inline bool am__may_bypass_tasks(const am_comm *comm)
{
    return comm && !am__is_contended(comm) && comm->forks == am__forks &&
           !am__needs_cross_progress(comm);
}

/* NULL if the message cannot take the fast path. */
AM__ALWAYS_INLINE struct am__p2p_peer *am__fast_peer(const am_comm *comm,
                                                     const struct am__flat_message *message)
{
    bool may = !am__has_failed(&comm->link, AM__ANY_CALL) && !am__anyone_left(&comm->link) &&
               comm->p2p.peers && (unsigned)message->peer < (unsigned)comm->link.size &&
               !am__is_remote(&comm->link, message->peer) && message->tag >= 0 && message->data &&
               am__is_numeric(message->dtype) && message->count <= UINT32_MAX &&
               !am__is_tracing(comm->tracer);
    return may ? comm->p2p.peers[message->peer] : NULL;
}

AM__ALWAYS_INLINE am_stats am__count_fast_message(am_comm *comm, const char *name, int peer,
                                                  size_t sent, size_t received)
{
    return (am_stats){.name = name,
                      .algorithm = "eager",
                      .link = "memory",
                      .number = am__count_up(&comm->p2p.started),
                      .participants = 2,
                      .peer = peer,
                      .steps = 1,
                      .bytes_sent = sent,
                      .bytes_received = received};
}

/* Needs the right to touch the communicator. */
AM__ALWAYS_INLINE bool am__send_without_task(am_comm *comm, const struct am__flat_message *send,
                                             am_stats *stats)
{
    struct am__p2p_peer *peer = am__fast_peer(comm, send);
    size_t bytes = send->count * am__width(send->dtype);
    if (!peer || am__coarse_now() >= comm->deadlines.next_liveness_check ||
        !am__send_at_once(&comm->link, peer, send->tag, send->dtype, send->count, send->data,
                          bytes))
        return false;
    *stats = am__count_fast_message(comm, "send", send->peer, bytes, 0);
    return true;
}

AM__ALWAYS_INLINE bool am__send_fast(am_comm *comm, const struct am__flat_message *send)
{
    return am__may_bypass_tasks(comm) && am__send_without_task(comm, send, &comm->last);
}

/* In place of am__end_post: with true, it has dropped the lock. */
AM__ALWAYS_INLINE bool am__post_send_fast(am_request *request, const struct am__flat_message *send)
{
    am_comm *comm = request->comm;
    if (!am__send_without_task(comm, send, &request->calls->task.stats))
        return false;
    am__finish_unsubmitted(request, AM_SEND, NULL);
    am__unlock(comm);
    return true;
}

/* The same for a receive whose call is filled in. It is only queued: a later step matches it. */
AM__ALWAYS_INLINE bool am__post_receive_fast(am_request *request,
                                             const struct am__flat_message *receive)
{
    am_comm *comm = request->comm;
    if (comm->threaded || !am__fast_peer(comm, receive) ||
        !am__list_empty(&comm->p2p.matcher.unexpected) ||
        receive->count * am__width(receive->dtype) > comm->link.tuning.eager)
        return false;
    am__p2p_submit_plain(&comm->p2p, &request->calls->task);
    am__unlock(comm);
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* whoever advances it may sleep */
    return true;
}

/* Leaves the next envelope where it is, unless it is the very message. */
AM__ALWAYS_INLINE bool am__receive_fast(am_comm *comm, const struct am__flat_message *receive)
{
    struct am__p2p_peer *peer = am__may_bypass_tasks(comm) ? am__fast_peer(comm, receive) : NULL;
    if (!peer || (!am__list_empty(&comm->p2p.matcher.unexpected) &&
                  am__find_unexpected(&comm->p2p.matcher, receive->peer, receive->tag)))
        return false;
    int polls = am__fast_patience(comm);
    const struct am__envelope *envelope;
    while (!(envelope = am__queue_peek(&comm->link, &peer->envelopes, receive->peer)))
        if (!am__fast_pause(comm, false, &polls))
            return false;
    size_t count = envelope->count, bytes = count * am__width(receive->dtype);
    if (envelope->kind != AM__EAGER || envelope->tag != receive->tag ||
        envelope->dtype != receive->dtype ||
        (receive->up_to ? count > receive->count : count != receive->count))
        return false;
    memcpy((void *)receive->data, am__eager_payload(envelope, bytes), bytes);
    am__queue_release(&comm->link, &peer->envelopes, receive->peer);
    am__earn_credit(&comm->p2p, peer, bytes);
    if (receive->envelope)
        *receive->envelope = (am_envelope){receive->peer, receive->tag, count, receive->dtype};
    comm->last = am__count_fast_message(comm, "recv", receive->peer, 0, bytes);
    return true;
}
