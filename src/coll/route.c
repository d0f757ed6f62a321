#include "coll/route.h"

#include "allmesh/collectives.h"
#include "coll/errand.h"
#include "coll/send_view.h"
#include "link/far.h"
#include "link/loan.h"

enum { MOST_ENVELOPES = 64 }; /* in one step */

void am__mail_count(struct am__mail *mail, const struct am__task *task, int change)
{
    int peer = task->stats.peer;
    *(peer == AM_ANY_SOURCE ? &mail->from_anyone : &mail->routes[peer].tasks) += (size_t)change;
    mail->tasks += (size_t)change;
}

void am__mail_finish(struct am__mail *mail, struct am__task *task, am_status status)
{
    am__mail_count(mail, task, -1);
    am__task_finish(task, status);
}

static void fail_everywhere(struct am__mail *mail, struct am__task *task, am_status status)
{
    am__task_report(task, mail->link, status);
    am__mail_finish(mail, task, status);
}

/* Ends the task if so. */
static bool device_failed(struct am__mail *mail, struct am__task *task)
{
    bool failed = AM__UNLIKELY(task->device.failed);
    if (failed)
        fail_everywhere(mail, task,
                        am__fail(AM_ERR_DEVICE, "on rank %d, %s", mail->link->rank, am__message()));
    return failed;
}

static bool is_agreed_errand(const struct am__task *task)
{
    return task->errand && task->errand->agreed;
}

static struct am__task *first_in(const struct am__node *list)
{
    return am__list_empty(list) ? NULL : AM__ITEM(list->next, struct am__task, queued);
}

static void move_to(struct am__node *list, struct am__task *task)
{
    am__list_remove(&task->queued);
    am__list_append(list, &task->queued);
}

static am_status check_envelope(const struct am__mail *mail, const struct am__task *receive,
                                const struct am__envelope *envelope)
{
    if (envelope->dtype == receive->call.out.dtype && envelope->count == receive->count)
        return AM_OK;
    struct am__text text = {0};
    am__append(&text, "rank %d sent %zu x ", receive->stats.peer, (size_t)envelope->count);
    am__append_dtype(&text, envelope->dtype);
    am__append(&text, " with tag %d, rank %d expected %zu x ", envelope->tag, mail->link->rank,
               receive->count);
    am__append_dtype(&text, receive->call.out.dtype);
    return am__fail(AM_ERR_MISMATCH, "%s", text.chars);
}

void am__deliver(struct am__mail *mail, struct am__task *receive, int sender,
                 const struct am__envelope *envelope)
{
    am__mail_count(mail, receive, -1);
    am__task_matched(receive);
    receive->stats.peer = sender;
    receive->stats.link = am__link_name(mail->link, sender);
    am__mail_count(mail, receive, 1);
    am_status status = check_envelope(mail, receive, envelope);
    if (status != AM_OK) {
        fail_everywhere(mail, receive, status);
    } else if (envelope->kind == AM__EAGER) {
        size_t bytes = receive->view.bytes;
        am__view_write(&receive->view, 0, bytes, am__enclosed(envelope, bytes));
        receive->stats.algorithm = "eager";
        if (!device_failed(mail, receive))
            am__mail_finish(mail, receive, AM_OK);
    } else {
        struct am__route *route = &mail->routes[sender];
        if (receive->errand)
            receive->errand->agreed = envelope->on_device;
        receive->offer = envelope->offer;
        /* A device can keep a reader in its fence for ever, and a thread that fails waits for the
         * readers of its buffer. */
        receive->token = receive->view.stage && mail->link->one_process ? 0 : envelope->token;
        receive->stats.zero_copy = receive->token;
        receive->stage = receive->token ? AM__TAKEN : AM__ACCEPT;
        move_to(receive->token ? &route->pulling : &route->outbox, receive);
    }
}

static void take_reply(struct am__mail *mail, int peer, const struct am__envelope *reply)
{
    struct am__task *send = am__find_offer(mail->matcher, peer, reply->offer);
    if (!send)
        return; /* it has failed since */
    if (reply->kind == AM__TAKEN && send->tally.entered)
        send->tally.matched =
            (int64_t)reply->token > send->tally.entered ? (int64_t)reply->token : 0;
    am__task_matched(send);
    send->stats.steps++;
    send->stats.zero_copy = reply->kind == AM__TAKEN;
    if (send->errand)
        send->errand->agreed = reply->on_device;
    if (reply->kind == AM__TAKEN || is_agreed_errand(send))
        am__mail_finish(mail, send, AM_OK);
    else
        move_to(&mail->routes[peer].sending, send);
}

/* Of an envelope from the network. */
static bool is_sound(const struct am__envelope *envelope)
{
    size_t bytes = am__slot_bytes(envelope), block, payload;
    if (bytes < offsetof(struct am__envelope, brief))
        return false;
    if (envelope->kind != AM__EAGER)
        return (envelope->kind == AM__OFFER || envelope->kind == AM__ACCEPT) &&
               bytes == sizeof *envelope && !envelope->token;
    return (block = am_dtype_block(envelope->dtype)) &&
           !__builtin_mul_overflow(envelope->count / block, am__width(envelope->dtype), &payload) &&
           payload == bytes - (size_t)(am__enclosed(envelope, payload) - (const char *)envelope) &&
           payload < bytes;
}

static bool open_envelope(struct am__mail *mail, int peer)
{
    const struct am__envelope *envelope = am__peek(mail->link, AM__ENVELOPES, peer);
    if (!envelope)
        return false;
    if (am__is_far(mail->link, peer) && !is_sound(envelope)) {
        am__report_garbled(mail->link, peer);
    } else if (envelope->kind >= AM__ACCEPT) {
        take_reply(mail, peer, envelope);
    } else {
        struct am__task *receive = am__find_receive(mail->matcher, peer, envelope->tag);
        if (receive)
            am__deliver(mail, receive, peer, envelope);
        else if (am__keep_arrival(mail->matcher, peer, envelope, am__slot_bytes(envelope)) != AM_OK)
            am__report(mail->link, AM_ERR_MEMORY, am__next_collective(mail->link), "recv", 0);
    }
    am__release(mail->link, AM__ENVELOPES, peer);
    return true;
}

static size_t fill_envelope(struct am__envelope *envelope, const struct am__task *task)
{
    envelope->kind = (uint32_t)task->stage;
    envelope->tag = task->call.tag;
    envelope->dtype = task->call.in.dtype;
    envelope->count = task->count;
    if (task->stage != AM__EAGER) {
        memset(envelope->brief, 0, sizeof envelope->brief);
        envelope->offer = task->offer;
        envelope->on_device =
            task->stage == AM__OFFER ? task->errand != NULL : is_agreed_errand(task);
        /* A lender hears only once its buffer has been read, so it is told when that began. */
        envelope->token = task->stage == AM__TAKEN
                              ? (task->tally.entered ? (uint64_t)task->tally.matched : 0)
                              : task->token;
        return sizeof *envelope;
    }
    char *payload = am__enclosed(envelope, task->view.bytes);
    am__view_read(&task->view, 0, task->view.bytes, payload);
    return (size_t)(payload - (char *)envelope) + task->view.bytes;
}

static bool post_envelope(struct am__mail *mail, int peer)
{
    struct am__route *route = &mail->routes[peer];
    struct am__task *task = first_in(&route->outbox);
    if (!task)
        return false;
    if (!task->published) {
        struct am__envelope *envelope = am__reserve(mail->link, AM__ENVELOPES, peer);
        if (!envelope)
            return false;
        size_t bytes = fill_envelope(envelope, task);
        if (device_failed(mail, task))
            return true;
        am__publish(mail->link, AM__ENVELOPES, peer, bytes);
    }
    /* An offer or an acceptance must await its answer at once, which shows it to have arrived. */
    bool is_last_word = task->stage == AM__EAGER || is_agreed_errand(task);
    task->published = is_last_word && !am__flush(mail->link, AM__ENVELOPES, peer);
    if (task->published)
        return false;
    if (task->stage == AM__OFFER) {
        am__list_remove(&task->queued);
        am__keep_offer(mail->matcher, task);
    } else if (task->stage == AM__ACCEPT && !is_last_word) {
        move_to(&route->receiving, task);
    } else {
        am__task_matched(task);
        am__mail_finish(mail, task, AM_OK);
    }
    return true;
}

/* Returns whether that was the last of it. */
static bool count_chunk(struct am__task *task, size_t bytes)
{
    task->stats.steps++;
    task->moved += bytes;
    return task->moved == task->view.bytes;
}

static bool send_chunk(struct am__mail *mail, int peer)
{
    struct am__task *send = first_in(&mail->routes[peer].sending);
    if (!send)
        return false;
    struct am__link *link = mail->link;
    size_t bytes = am__min(send->view.bytes - send->moved, am__chunk_to(link, peer));
    bool sent = bytes && am__send_view(link, AM__STREAM, peer, &send->view, send->moved, bytes);
    if (device_failed(mail, send))
        return true;
    if (sent)
        count_chunk(send, bytes);
    if (send->moved < send->view.bytes || !am__flush(link, AM__STREAM, peer))
        return sent;
    am__mail_finish(mail, send, AM_OK);
    return true;
}

static bool receive_chunk(struct am__mail *mail, int peer)
{
    struct am__task *receive = first_in(&mail->routes[peer].receiving);
    const void *slot = receive ? am__peek(mail->link, AM__STREAM, peer) : NULL;
    if (!slot)
        return false;
    size_t bytes = am__min(receive->view.bytes - receive->moved,
                           am__peeked_bytes(mail->link, AM__STREAM, peer));
    am__view_write(&receive->view, receive->moved, bytes, slot);
    am__release(mail->link, AM__STREAM, peer);
    if (!device_failed(mail, receive) && count_chunk(receive, bytes))
        am__mail_finish(mail, receive, AM_OK);
    return true;
}

static bool pull_chunk(struct am__mail *mail, int peer)
{
    struct am__link *link = mail->link;
    struct am__task *receive = first_in(&mail->routes[peer].pulling);
    if (!receive)
        return false;
    struct am__loan loan;
    am_status status = am__borrow(link, peer, receive->token, &loan);
    if (status != AM_OK) {
        fail_everywhere(mail, receive, status);
        return true;
    }
    size_t bytes = am__min(receive->view.bytes - receive->moved, link->tuning.lent_chunk);
    bool read = am__begin_read(link, AM__ANY_CALL);
    if (read) {
        am__view_write(&receive->view, receive->moved, bytes, loan.base + receive->moved);
        read = am__end_read(link, AM__ANY_CALL);
    }
    am__give_back(link, &loan);
    if (read && !device_failed(mail, receive) && count_chunk(receive, bytes))
        move_to(&mail->routes[peer].outbox, receive);
    return read;
}

bool am__route_step(struct am__mail *mail, int peer)
{
    struct am__route *route = &mail->routes[peer];
    int posted = 0, opened = 0;
    am__flush(mail->link, AM__ENVELOPES, peer);
    while (posted < MOST_ENVELOPES && post_envelope(mail, peer))
        posted++;
    /* Envelopes that nothing waits for stay in their slots, which holds a fast sender back. */
    while (opened < MOST_ENVELOPES && (route->tasks || mail->from_anyone) &&
           open_envelope(mail, peer))
        opened++;
    bool moved = posted || opened;
    moved |= send_chunk(mail, peer);
    moved |= receive_chunk(mail, peer);
    moved |= pull_chunk(mail, peer);
    route->moves += moved;
    return moved;
}
