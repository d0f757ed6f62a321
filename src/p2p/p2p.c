#include "p2p/p2p.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "device/staging.h"
#include "p2p/eager.h"
#include "p2p/protocol.h"
#include "transport/remote.h"

void am__p2p_init(struct am__p2p *p2p, struct am__link *link, struct am__node *unfinished)
{
    *p2p = (struct am__p2p){.link = link, .unfinished = unfinished};
    am__list_init(&p2p->active);
    am__matcher_init(&p2p->matcher);
}

void am__p2p_release(struct am__p2p *p2p)
{
    for (int peer = 0; p2p->peers && peer < p2p->link->size; peer++) {
        if (p2p->peers[peer])
            am__queue_close(p2p->link, &p2p->peers[peer]->envelopes);
        free(p2p->peers[peer]);
    }
    free(p2p->peers);
    am__matcher_release(&p2p->matcher);
}

static bool add_peer(struct am__p2p *p2p, int rank)
{
    struct am__p2p_peer *peer = p2p->peers[rank] = calloc(1, sizeof *peer);
    if (peer) {
        peer->rank = rank;
        am__list_init(&peer->outbox);
        am__list_init(&peer->sending);
        am__list_init(&peer->receiving);
        am__list_init(&peer->reading);
        am__list_init(&peer->deferred);
        am__list_init(&peer->active);
    }
    return peer;
}

static bool has_tasks(const struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] && p2p->peers[peer]->tasks;
}

static bool is_receiving(const struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] && !am__list_empty(&p2p->peers[peer]->receiving);
}

void am__address_claimed(const struct am__p2p *p2p, struct am__task *receive)
{
    const am_message *message = receive->call.message;
    if (message->matcher != &p2p->matcher) {
        am__task_set_error(
            receive, am__fail(AM_ERR_ARGUMENT, "the message was claimed on another communicator"));
        return;
    }
    receive->call.peer = message->sender;
    receive->call.tag = am__envelope_of(message)->tag;
}

static bool is_plain_vector(const am_tensor *tensor)
{
    return tensor->ndim == 1 && tensor->data && am__is_numeric(tensor->dtype) &&
           tensor->device.kind == AM_DEVICE_CPU && !tensor->strides[0] && !tensor->repeated &&
           tensor->shape[0] <= PTRDIFF_MAX / sizeof(uint64_t);
}

static void view_vector(struct am__task *task, const am_tensor *vector)
{
    task->p2p.count = vector->shape[0];
    am__view_flat(&task->p2p.data.view, vector->data, vector->shape[0] * am__width(vector->dtype));
}

static am_status view_data(struct am__task *task)
{
    const am_call *call = &task->call;
    const am_tensor *tensor = call->kind == AM_SEND ? &call->in : &call->out;
    struct am__view *view = &task->p2p.data.view;
    if (AM__LIKELY(is_plain_vector(tensor))) {
        view_vector(task, tensor);
    } else if (task->p2p.probe) {
        task->p2p.count = 0;
        am__view_flat(view, NULL, 0);
    } else {
        struct am__layout layout;
        AM__TRY(am__layout_staged(&layout, tensor, call->kind == AM_RECV, &task->p2p.staging,
                                  call->stream));
        am__view_of(view, &layout);
        task->p2p.count = 1;
        for (int d = 0; d < tensor->ndim; d++)
            task->p2p.count *= tensor->shape[d];
    }
    return AM_OK;
}

/* Once the task has its view: sets the transfer to all of that, and the statistics to match. */
AM__ALWAYS_INLINE void describe_transfer(struct am__task *task, bool sends, const char *link)
{
    am__set_range(&task->p2p.data, 0, task->p2p.data.view.bytes);
    task->stats.link = link;
    task->stats.peer = task->call.peer;
    task->stats.participants = 2;
    task->stats.steps = 1;
    task->stats.algorithm = "rendezvous";
    *(sends ? &task->stats.bytes_sent : &task->stats.bytes_received) = task->p2p.data.end;
}

static am_status prepare(struct am__p2p *p2p, struct am__task *task)
{
    const am_call *call = &task->call;
    bool sends = call->kind == AM_SEND;
    if (task->status != AM_OK)
        return am__task_error(task);
    AM__CHECK_ARG((call->peer < p2p->link->size && call->peer >= (sends ? 0 : AM_ANY_SOURCE)) ||
                      call->peer == AM_NULL_PEER,
                  "peer %d is not among the %d ranks", call->peer, p2p->link->size);
    if (call->tag < 0 && (!task->purpose || task->p2p.probe) && (sends || call->tag != AM_ANY_TAG))
        return am__fail(AM_ERR_ARGUMENT, "tag %d is negative", call->tag);
    AM__TRY(view_data(task));
    describe_transfer(task, sends, am__link_name(p2p->link, call->peer));
    if (AM__UNLIKELY(!p2p->peers))
        AM__CHECK_ALLOC(p2p->peers =
                            calloc((size_t)p2p->link->size, sizeof(struct am__p2p_peer *)));
    AM__CHECK_ALLOC(call->peer < 0 || p2p->peers[call->peer] || add_peer(p2p, call->peer));
    return AM_OK;
}

static void finish_with_null_peer(struct am__task *task)
{
    task->call.tag = AM_ANY_TAG;
    task->p2p.count = task->stats.bytes_sent = task->stats.bytes_received = task->stats.steps = 0;
    task->stats.participants = 1;
    task->stats.algorithm = "local";
    am__task_finish(task, AM_OK);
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
        am__task_finish(send, am__has_failed(link, AM__ANY_CALL) ? am__fail_with_cause(link, 0)
                                                                 : fail_as_left(peer));
        return;
    }
    bool is_eager = view->bytes <= (send->device.op ? 0 : am__eager_limit(link, peer));
    send->p2p.send_id = send->stats.number;
    send->p2p.state = is_eager ? AM__EAGER : AM__RTS;
    if (is_eager)
        send->stats.algorithm = "eager";
    else if (view->ndim == 0 && !am__is_remote(link, peer))
        send->p2p.token = am__export_buffer(link, view->base, view->bytes);
    if (is_eager && view->ndim == 0 &&
        am__send_at_once(link, p2p->peers[peer], send->call.tag, send->call.in.dtype,
                         send->p2p.count, view->base, view->bytes)) {
        am__task_matched(send);
        am__task_finish(send, AM_OK);
        return;
    }
    am__p2p_count(p2p, send, 1);
    am__list_append(&p2p->peers[peer]->outbox, &send->queued);
}

static void start_receive(struct am__p2p *p2p, struct am__task *receive)
{
    int peer = receive->call.peer;
    if (peer != AM_ANY_SOURCE && am__is_remote(p2p->link, peer) && !p2p->peers[peer]->watched) {
        p2p->peers[peer]->watched = true;
        am__monitor_peer(p2p->link, peer);
    }
    am__p2p_count(p2p, receive, 1);
    am_message *message = receive->call.message;
    if (!message && !am__list_empty(&p2p->matcher.unexpected) &&
        (message = am__find_unexpected(&p2p->matcher, peer, receive->call.tag)) &&
        receive->p2p.probe != AM__LOOKS)
        am__claim(&p2p->matcher, message);
    if (!message) {
        am__keep_receive(&p2p->matcher, receive);
    } else if (receive->p2p.probe) {
        am__answer_probe(p2p, receive, message->sender, am__envelope_of(message), message);
    } else {
        am__deliver(p2p, receive, message->sender, am__envelope_of(message));
        am__free_claimed(message);
    }
}

static void reset_protocol(struct am__task *task)
{
    task->p2p.state = AM__UNMATCHED;
    task->p2p.ahead = 0;
    task->p2p.token = (struct am__token){0};
    task->p2p.staging.failed = task->p2p.unflushed = task->p2p.is_kept = false;
    task->p2p.is_deferred = task->p2p.is_explained = false;
}

void am__p2p_submit_plain(struct am__p2p *p2p, struct am__task *receive)
{
    receive->stats = (am_stats){.name = "recv", .number = am__count_up(&p2p->started)};
    reset_protocol(receive);
    view_vector(receive, &receive->call.out);
    describe_transfer(receive, false, "memory");
    am__list_append(p2p->unfinished, &receive->unfinished);
    am__p2p_count(p2p, receive, 1);
    am__keep_receive(&p2p->matcher, receive);
}

void am__p2p_submit(struct am__p2p *p2p, struct am__task *task, bool despite_failure)
{
    struct am__link *link = p2p->link;
    /* A probe goes by the number of the receive that may follow it. */
    task->stats.number = task->p2p.probe ? p2p->started + 1 : am__count_up(&p2p->started);
    reset_protocol(task);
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
    } else if (task->call.peer == AM_NULL_PEER) {
        finish_with_null_peer(task);
    } else if (task->call.kind == AM_SEND) {
        start_send(p2p, task);
    } else {
        start_receive(p2p, task);
    }
}

void am__p2p_cancel(struct am__p2p *p2p, struct am__task *task, am_status status)
{
    if (!task->finished && am__is_unmatched(task))
        am__p2p_finish(p2p, task, status);
}

/* For a receive from any source. A peer costs no memory until it has sent something. */
static bool may_have_sent(struct am__p2p *p2p, int peer)
{
    return p2p->peers[peer] || (am__peek(p2p->link, AM__ENVELOPES, peer) &&
                                (add_peer(p2p, peer) || am__fail_out_of_memory(p2p->link)));
}

/* Sources take turns, so that none starves another. */
static bool step_all_peers(struct am__p2p *p2p)
{
    bool moved = false;
    for (int turn = 0, peer = p2p->first_source; turn < p2p->link->size && p2p->tasks; turn++) {
        size_t waiting = p2p->from_anyone;
        if (has_tasks(p2p, peer) || (waiting && may_have_sent(p2p, peer)))
            moved |= am__protocol_step(p2p, p2p->peers[peer]);
        peer = am__next_rank(p2p->link, peer);
        if (p2p->from_anyone < waiting)
            p2p->first_source = peer;
    }
    return moved;
}

static bool step_active_peers(struct am__p2p *p2p)
{
    bool moved = false;
    AM__EACH (node, &p2p->active) {
        struct am__p2p_peer *peer = AM__ITEM(node, struct am__p2p_peer, active);
        if (peer->tasks)
            moved |= am__protocol_step(p2p, peer);
        else
            am__list_remove(node);
    }
    return moved;
}

static bool step_peers(struct am__p2p *p2p)
{
    bool moved = p2p->from_anyone ? step_all_peers(p2p) : step_active_peers(p2p);
    if (moved)
        am__count_up(&p2p->moves);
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
        am_status status = am__fail_with_cause(p2p->link, am__task_id(task));
        if (status == AM_ERR_TIMEOUT)
            am__explain_wait(p2p, task);
        am__p2p_finish(p2p, task, status);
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
        if (!am__is_message(task->call.kind) || !(peer == AM_ANY_SOURCE ? alone : gone[peer]))
            continue;
        am_status status = fail_as_left(peer);
        if (am__is_unmatched(task))
            am__explain_wait(p2p, task);
        am__p2p_finish(p2p, task, status);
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

void am__p2p_observe(struct am__p2p *p2p, int64_t now)
{
    am__observe(&p2p->activity, p2p->moves, now);
    AM__EACH (node, &p2p->active) {
        struct am__p2p_peer *peer = AM__ITEM(node, struct am__p2p_peer, active);
        am__observe(&peer->activity, peer->moves, now);
    }
}

int64_t am__p2p_moved_at(const struct am__p2p *p2p, const struct am__task *task)
{
    /* Other messages may be ahead of this one, but a program that sets a timeout means this one. */
    if (task->call.timeout != 0 && !task->purpose && am__is_unmatched(task))
        return 0;
    return (task->stats.peer < 0 ? &p2p->activity : &p2p->peers[task->stats.peer]->activity)->at;
}

bool am__is_unmatched(const struct am__task *task)
{
    return task->call.kind == AM_RECV && task->p2p.state == AM__UNMATCHED;
}
