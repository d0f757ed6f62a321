#include "coll/mail.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "allmesh/comm.h"
#include "coll/route.h"
#include "link/far.h"
#include "link/loan.h"

void am__mail_release(struct am__mail *mail)
{
    free(mail->routes);
    am__matcher_destroy(mail->matcher);
}

static am_status make_routes(struct am__mail *mail)
{
    struct am__route *routes = calloc((size_t)mail->link->size, sizeof *routes);
    mail->matcher = routes ? am__matcher_create() : NULL;
    if (!mail->matcher) {
        free(routes);
        return am__fail(AM_ERR_MEMORY, "out of memory");
    }
    for (struct am__route *route = routes; route < routes + mail->link->size; route++) {
        am__list_init(&route->outbox);
        am__list_init(&route->sending);
        am__list_init(&route->receiving);
        am__list_init(&route->pulling);
    }
    mail->routes = routes;
    return AM_OK;
}

static am_status prepare(struct am__mail *mail, struct am__task *task)
{
    const am_call *call = &task->call;
    bool sends = call->kind == AM_SEND;
    if (task->status != AM_OK)
        return am__task_recall(task);
    if (call->peer >= mail->link->size || call->peer < (sends ? 0 : AM_ANY_SOURCE))
        return am__fail(AM_ERR_ARGUMENT, "peer %d is not among the %d ranks", call->peer,
                        mail->link->size);
    if (call->tag < 0 && !task->purpose)
        return am__fail(AM_ERR_ARGUMENT, "tag %d is negative", call->tag);
    const am_tensor *tensor = sends ? &call->in : &call->out;
    struct am__layout layout;
    task->device.failed = false;
    AM__TRY(am__layout_staged(&layout, tensor, !sends, &task->device, call->stream));
    am__view_of(&task->view, &layout);
    task->count = 1;
    for (int d = 0; d < tensor->ndim; d++)
        task->count *= tensor->shape[d];
    task->moved = task->token = 0;
    task->published = false;
    task->stats.link = am__link_name(mail->link, call->peer);
    task->stats.peer = call->peer;
    task->stats.participants = 2;
    task->stats.steps = 1;
    task->stats.algorithm = "rendezvous";
    *(sends ? &task->stats.bytes_sent : &task->stats.bytes_received) = layout.bytes;
    return mail->routes ? AM_OK : make_routes(mail);
}

static am_status fail_as_left(int peer)
{
    if (peer == AM_ANY_SOURCE)
        return am__fail(AM_ERR_LEFT, "all other ranks have destroyed their communicators");
    return am__fail(AM_ERR_LEFT, "rank %d has destroyed its communicator", peer);
}

static void start_send(struct am__mail *mail, struct am__task *send)
{
    struct am__link *link = mail->link;
    int peer = send->call.peer;
    if (am__anyone_left(link) && am__has_left(link, peer)) {
        am__mail_finish(mail, send,
                        am__has_failed(link, AM__ANY_CALL) ? am__tell_cause(link, 0)
                                                           : fail_as_left(peer));
        return;
    }
    send->offer = send->stats.number;
    send->stage =
        send->view.bytes <= (send->errand ? 0 : link->tuning.eager) ? AM__EAGER : AM__OFFER;
    if (send->stage == AM__EAGER)
        send->stats.algorithm = "eager";
    else if (send->view.ndim == 0 && !am__is_far(link, peer))
        send->token = am__lend(link, send->view.base, send->view.bytes);
    am__list_append(&mail->routes[peer].outbox, &send->queued);
}

static void start_receive(struct am__mail *mail, struct am__task *receive)
{
    int peer = receive->call.peer;
    if (peer != AM_ANY_SOURCE && am__is_far(mail->link, peer) && !mail->routes[peer].watched) {
        mail->routes[peer].watched = true;
        am__watch_peer(mail->link, peer);
    }
    receive->stage = AM__UNMATCHED;
    struct am__arrival *arrival =
        am__find_arrival(mail->matcher, receive->call.peer, receive->call.tag);
    if (arrival)
        am__deliver(mail, receive, arrival->sender, (struct am__envelope *)arrival->envelope);
    else
        am__keep_receive(mail->matcher, receive);
    free(arrival);
}

void am__mail_submit(struct am__mail *mail, struct am__task *task, bool despite_failure)
{
    struct am__link *link = mail->link;
    task->stats.number = ++mail->started;
    despite_failure &= task->call.kind == AM_RECV && !mail->dropped;
    if (am__has_failed(link, AM__ANY_CALL) && !despite_failure) {
        am__task_finish(task, am__tell_cause(link, 0));
        return;
    }
    am_status status = prepare(mail, task);
    if (status != AM_OK) {
        /* Its peer cannot be told otherwise, and would wait until its deadline. */
        am__task_report(task, link, status);
        am__task_finish(task, am__fail(status, "on rank %d, %s", link->rank, am__message()));
        return;
    }
    am__mail_count(mail, task, 1);
    if (task->call.kind == AM_SEND)
        start_send(mail, task);
    else
        start_receive(mail, task);
}

static bool step_routes(struct am__mail *mail)
{
    int size = mail->link->size;
    bool moved = false;
    /* The first peer changes with every move, so that no source starves another. */
    int peer = mail->from_anyone ? (int)(mail->moves % (uint64_t)size) : 0;
    for (int turn = 0; turn < size && mail->tasks; turn++, peer = peer + 1 < size ? peer + 1 : 0)
        if (mail->routes[peer].tasks || mail->from_anyone)
            moved |= am__route_step(mail, peer);
    mail->moves += moved;
    return moved;
}

static void fail_all(struct am__mail *mail)
{
    am__recall_loans(mail->link);
    AM__EACH (node, mail->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        if (!am__is_message(task->call.kind))
            continue;
        mail->dropped = true;
        am__mail_finish(mail, task, am__tell_cause(mail->link, am__task_id(task)));
    }
}

/* Of a peer that has left and from which nothing more can arrive. One that leaves with a send
 * unfinished fails the communicator, so a message that is half received was lost on the way. */
static bool messages_were_lost(const struct am__mail *mail, int peer)
{
    const struct am__wire *wire = mail->link->channels[peer].in[AM__ENVELOPES].wire;
    return wire && (mail->routes[peer].tasks || mail->from_anyone) &&
           (am__wire_truncated(wire) || !am__list_empty(&mail->routes[peer].receiving));
}

/* Who has left is noted before the last look for data, which a rank publishes before leaving. */
static bool step_after_departures(struct am__mail *mail)
{
    struct am__link *link = mail->link;
    bool gone[AM_MAX_RANKS], needed = false;
    int departures = 0, lost = -1;
    for (int peer = 0; peer < link->size; peer++) {
        departures += gone[peer] = am__has_left(link, peer) &&
                                   am__all_arrived(link, AM__ENVELOPES, peer) &&
                                   (am__list_empty(&mail->routes[peer].receiving) ||
                                    am__all_arrived(link, AM__STREAM, peer));
        needed |= gone[peer] && mail->routes[peer].tasks;
        lost = gone[peer] && messages_were_lost(mail, peer) ? peer : lost;
    }
    bool alone = departures == link->size - 1;
    if (step_routes(mail))
        return true;
    if (lost >= 0)
        am__report_now(link,
                       am__fail(AM_ERR_UNREACHABLE,
                                "messages from rank %d to rank %d were lost: their connection "
                                "broke as rank %d left",
                                lost, link->rank, lost));
    if (!(needed || (alone && mail->from_anyone)) || am__has_failed(link, AM__ANY_CALL))
        return lost >= 0;
    AM__EACH (node, mail->unfinished) {
        struct am__task *task = AM__ITEM(node, struct am__task, unfinished);
        int peer = task->stats.peer;
        if (am__is_message(task->call.kind) && (peer == AM_ANY_SOURCE ? alone : gone[peer]))
            am__mail_finish(mail, task, fail_as_left(peer));
    }
    return true;
}

bool am__mail_step(struct am__mail *mail)
{
    /* Noted first, so that what a dead rank published is still delivered. */
    if (AM__UNLIKELY(am__has_failed(mail->link, AM__ANY_CALL))) {
        while (am__tell_cause(mail->link, 0) == AM_ERR_DEAD && step_routes(mail))
            continue;
        fail_all(mail);
        return true;
    }
    return am__anyone_left(mail->link) ? step_after_departures(mail) : step_routes(mail);
}

uint64_t am__mail_moves(const struct am__mail *mail, const struct am__task *task)
{
    return task->stats.peer == AM_ANY_SOURCE ? mail->moves : mail->routes[task->stats.peer].moves;
}

bool am__is_unmatched(const struct am__task *task)
{
    return task->call.kind == AM_RECV && task->stage == AM__UNMATCHED;
}
