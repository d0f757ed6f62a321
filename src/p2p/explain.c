/* What a timeout or a departure says about a send or a receive, beyond whom it waited for. */
#include "allmesh/collectives.h"
#include "p2p/p2p.h"

static void append_message(struct am__text *text, size_t count, am_dtype dtype, int tag)
{
    am__append(text, "%zu x ", count);
    am__append_dtype(text, dtype);
    am__append(text, " with tag %d", tag);
}

/* The likeliest mistake first: the tag, then the source. */
static const am_message *nearest_message(struct am__matcher *matcher, const am_call *call)
{
    const am_message *message = am__find_unexpected(matcher, call->peer, AM_ANY_TAG);
    return message ? message : am__find_unexpected(matcher, AM_ANY_SOURCE, call->tag);
}

/* Those of ranks that no receive has named are still in their channels. */
static const struct am__envelope *unread_message(struct am__p2p *p2p, int tag, int *sender)
{
    for (*sender = 0; *sender < p2p->link->size; ++*sender) {
        struct am__p2p_peer *peer = p2p->peers[*sender];
        const struct am__envelope *envelope =
            peer ? am__queue_peek(p2p->link, &peer->envelopes, *sender)
                 : am__peek(p2p->link, AM__ENVELOPES, *sender);
        if (envelope && am__slot_bytes(envelope) >= offsetof(struct am__envelope, short_payload) &&
            envelope->kind <= AM__RTS && envelope->tag >= 0 &&
            (envelope->tag == tag || tag == AM_ANY_TAG))
            return envelope;
    }
    return NULL;
}

void am__explain_wait(struct am__p2p *p2p, struct am__task *task)
{
    const am_call *call = &task->call;
    struct am__text text = {0};
    if (task->p2p.is_explained || (call->tag < 0 && call->tag != AM_ANY_TAG))
        return;
    task->p2p.is_explained = true;
    am__append(&text, "%s", am__last_error());
    if (am__is_unmatched(task)) {
        const am_message *kept = nearest_message(&p2p->matcher, call);
        int sender = kept ? kept->sender : 0;
        const struct am__envelope *envelope =
            kept ? am__envelope_of(kept) : unread_message(p2p, call->tag, &sender);
        if (envelope) {
            am__append(&text, "; rank %d expects ", p2p->link->rank);
            am__append(&text, call->tag == AM_ANY_TAG ? "any tag" : "tag %d", call->tag);
            am__append(&text, ", but rank %d has sent it ", sender);
            append_message(&text, envelope->count, envelope->dtype, envelope->tag);
        }
    } else if (call->kind == AM_SEND && task->p2p.is_kept) {
        am__append(&text, "; no receive has matched rank %d's ", p2p->link->rank);
        append_message(&text, task->p2p.count, call->in.dtype, call->tag);
        if (task->p2p.is_deferred)
            am__append(&text, ", for which ALLMESH_EAGER_BUDGET has no room");
    }
    am__set_error("%s", text.chars);
}
