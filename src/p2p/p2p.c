#include "p2p/p2p.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "device/staging.h"
#include "p2p/protocol.h"
#include "transport/remote.h"

void am__p2p_release(struct am__p2p *p2p)
{
    for (int peer = 0; p2p->peers && peer < p2p->link->size; peer++)
        free(p2p->peers[peer]);
    free(p2p->peers);
    am__matcher_destroy(p2p->matcher);
}

static am_status create_peers(struct am__p2p *p2p)
{
    struct am__p2p_peer **peers = calloc((size_t)p2p->link->size, sizeof(struct am__p2p_peer *));
    p2p->matcher = peers ? am__matcher_create() : NULL;
    if (!p2p->matcher) {
        free(peers);
        return am__fail_memory();
    }
    p2p->peers = peers;
    return AM_OK;
}

static bool add_peer(struct am__p2p *p2p, int peer)
{
    struct am__p2p_peer *queues = p2p->peers[peer] = calloc(1, sizeof *queues);
    if (queues) {
        am__list_init(&queues->outbox);
        am__list_init(&queues->sending);
        am__list_init(&queues->receiving);
        am__list_init(&queues->reading);
    }
    return queues;
}

static bool has_tasks(const struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] && p2p->peers[peer]->tasks;
}

static bool is_receiving(const struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] && !am__list_empty(&p2p->peers[peer]->receiving);
}

static am_status prepare(struct am__p2p *p2p, struct am__task *task)
{
    const am_call *call = &task->call;
    bool sends = call->kind == AM_SEND;
    if (task->status != AM_OK)
        return am__task_error(task);
    AM__CHECK_ARG(call->peer < p2p->link->size && call->peer >= (sends ? 0 : AM_ANY_SOURCE),
                  "peer %d is not among the %d ranks", call->peer, p2p->link->size);
    if (call->tag < 0 && !task->purpose)
        return am__fail(AM_ERR_ARGUMENT, "tag %d is negative", call->tag);
    const am_tensor *tensor = sends ? &call->in : &call->out;
    struct am__layout layout;
    task->p2p.staging.failed = false;
    AM__TRY(am__layout_staged(&layout, tensor, !sends, &task->p2p.staging, call->stream));
    am__view_of(&task->p2p.data.view, &layout);
    task->p2p.count = 1;
    for (int d = 0; d < tensor->ndim; d++)
        task->p2p.count *= tensor->shape[d];
    am__set_range(&task->p2p.data, 0, layout.bytes);
    task->p2p.token = (struct am__token){0};
    task->p2p.unflushed = false;
    task->stats.link = am__link_name(p2p->link, call->peer);
    task->stats.peer = call->peer;
    task->stats.participants = 2;
    task->stats.steps = 1;
    task->stats.algorithm = "rendezvous";
    *(sends ? &task->stats.bytes_sent : &task->stats.bytes_received) = layout.bytes;
    if (AM__UNLIKELY(!p2p->peers))
        AM__TRY(create_peers(p2p));
    AM__CHECK_ALLOC(call->peer == AM_ANY_SOURCE || p2p->peers[call->peer] ||
                    add_peer(p2p, call->peer));
    return AM_OK;
}

static am_status fail_as_left(int peer)
{
    if (peer == AM_ANY_SOURCE)
        return am__fail(AM_ERR_LEFT, "all other ranks have destroyed their communicators");
    return am__fail(AM_ERR_LEFT, "rank %d has destroyed its communicator", peer);
}

static void start_send(struct am__p2p *p2p, struct am__task *send)
{
    struct am__link *link = p2p->link;
    const struct am__view *view = &send->p2p.data.view;
    int peer = send->call.peer;
    if (am__anyone_left(link) && am__has_left(link, peer)) {
        am__p2p_finish(p2p, send,
                       am__has_failed(link, AM__ANY_CALL) ? am__fail_with_cause(link, 0)
                                                          : fail_as_left(peer));
        return;
    }
    send->p2p.send_id = send->stats.number;
    send->p2p.state =
        view->bytes <= (send->device.op ? 0 : link->tuning.eager) ? AM__EAGER : AM__RTS;
    if (send->p2p.state == AM__EAGER)
        send->stats.algorithm = "eager";
    else if (view->ndim == 0 && !am__is_remote(link, peer))
        send->p2p.token = am__export_buffer(link, view->base, view->bytes);
    am__list_append(&p2p->peers[peer]->outbox, &send->queued);
}

static void start_receive(struct am__p2p *p2p, struct am__task *receive)
{
    int peer = receive->call.peer;
    if (peer != AM_ANY_SOURCE && am__is_remote(p2p->link, peer) && !p2p->peers[peer]->watched) {
        p2p->peers[peer]->watched = true;
        am__monitor_peer(p2p->link, peer);
    }
    receive->p2p.state = AM__UNMATCHED;
    struct am__unexpected *unexpected =
        am__find_unexpected(p2p->matcher, receive->call.peer, receive->call.tag);
    if (unexpected)
        am__deliver(p2p, receive, unexpected->sender, (struct am__envelope *)unexpected->envelope);
    else
        am__keep_receive(p2p->matcher, receive);
    free(unexpected);
}

void am__p2p_submit(struct am__p2p *p2p, struct am__task *task, bool despite_failure)
{
    struct am__link *link = p2p->link;
    task->stats.number = ++p2p->started;
    despite_failure &= task->call.kind == AM_RECV && !p2p->dropped;
    if (am__has_failed(link, AM__ANY_CALL) && !despite_failure) {
        am__task_finish(task, am__fail_with_cause(link, 0));
        return;
    }
    am_status status = prepare(p2p, task);
    if (status != AM_OK) {
        /* Its peer cannot be told otherwise, and would wait until its deadline. */
        am__task_report(task, link, status);
        am__task_finish(task, am__fail_on_rank(status, link->rank));
        return;
    }
    am__p2p_count(p2p, task, 1);
    if (task->call.kind == AM_SEND)
        start_send(p2p, task);
    else
        start_receive(p2p, task);
}

/* For a receive from any source. A peer costs no memory until it has sent something. */
static bool may_have_sent(struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] || (am__peek(p2p->link, AM__ENVELOPES, peer) &&
                                (add_peer(p2p, peer) || am__fail_out_of_memory(p2p->link)));
}

static bool step_peers(struct am__p2p *p2p)
{
    int size = p2p->link->size;
    bool moved = false;
    /* The first peer changes with every move, so that no source starves another. */
    int peer = p2p->from_anyone ? (int)(p2p->moves % (uint64_t)size) : 0;
    for (int turn = 0; turn < size && p2p->tasks; turn++, peer = peer + 1 < size ? peer + 1 : 0)
        if (has_tasks(p2p, peer) || (p2p->from_anyone && may_have_sent(p2p, peer)))
            moved |= am__protocol_step(p2p, peer);
    p2p->moves += moved;
    return moved;
}

static void fail_all(struct am__p2p *p2p)
{
    am__quiesce_readers(p2p->link);
    AM__EACH (node, p2p->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        if (!am__is_message(task->call.kind))
            continue;
        p2p->dropped = true;
        am__p2p_finish(p2p, task, am__fail_with_cause(p2p->link, am__task_id(task)));
    }
}

/* Of a peer that has left and from which nothing more can arrive. One that leaves with a send
 * unfinished fails the communicator, so a message that is half received was lost on the way. */
static bool messages_were_lost(const struct am__p2p *p2p, int peer)
{
    const struct am__connection *conn =
        am__connection_of(p2p->link, AM__ENVELOPES, peer, AM__INCOMING);
    return conn && (has_tasks(p2p, peer) || p2p->from_anyone) &&
           (am__connection_truncated(conn) || is_receiving(p2p, peer));
}

/* Who has left is noted before the last look for data, which a rank publishes before leaving. */
static bool step_after_departures(struct am__p2p *p2p)
{
    struct am__link *link = p2p->link;
    bool gone[AM_MAX_RANKS], needed = false;
    int departures = 0, lost = -1;
    for (int peer = 0; peer < link->size; peer++) {
        departures += gone[peer] =
            am__has_left(link, peer) && am__all_arrived(link, AM__ENVELOPES, peer) &&
            (!is_receiving(p2p, peer) || am__all_arrived(link, AM__P2P_DATA, peer));
        needed |= gone[peer] && has_tasks(p2p, peer);
        lost = gone[peer] && messages_were_lost(p2p, peer) ? peer : lost;
    }
    bool alone = departures == link->size - 1;
    if (step_peers(p2p))
        return true;
    if (lost >= 0)
        am__report_now(link,
                       am__fail(AM_ERR_UNREACHABLE,
                                "messages from rank %d to rank %d were lost: their connection "
                                "broke as rank %d left",
                                lost, link->rank, lost));
    if (!(needed || (alone && p2p->from_anyone)) || am__has_failed(link, AM__ANY_CALL))
        return lost >= 0;
    AM__EACH (node, p2p->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        int peer = task->stats.peer;
        if (am__is_message(task->call.kind) && (peer == AM_ANY_SOURCE ? alone : gone[peer]))
            am__p2p_finish(p2p, task, fail_as_left(peer));
    }
    return true;
}

bool am__p2p_step(struct am__p2p *p2p)
{
    /* Noted first, so that what a dead rank published is still delivered. */
    if (AM__UNLIKELY(am__has_failed(p2p->link, AM__ANY_CALL))) {
        while (am__fail_with_cause(p2p->link, 0) == AM_ERR_DEAD && step_peers(p2p))
            continue;
        fail_all(p2p);
        return true;
    }
    return am__anyone_left(p2p->link) ? step_after_departures(p2p) : step_peers(p2p);
}

uint64_t am__p2p_moves(const struct am__p2p *p2p, const struct am__task *task)
{
    return task->stats.peer == AM_ANY_SOURCE ? p2p->moves : p2p->peers[task->stats.peer]->moves;
}

bool am__is_unmatched(const struct am__task *task)
{
    return task->call.kind == AM_RECV && task->p2p.state == AM__UNMATCHED;
}
