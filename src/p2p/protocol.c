#include "p2p/protocol.h"

#include "allmesh/collectives.h"
#include "device/op.h"
#include "transport/chunk_transfer.h"
#include "transport/remote.h"
#include "transport/zero_copy.h"

enum { MOST_ENVELOPES = 64 }; /* in one step */

void am__p2p_count(struct am__p2p *p2p, const struct am__task *task, int change)
{
    int peer = task->stats.peer;
    *(peer == AM_ANY_SOURCE ? &p2p->from_anyone : &p2p->peers[peer].tasks) += (size_t)change;
    p2p->tasks += (size_t)change;
}

void am__p2p_finish(struct am__p2p *p2p, struct am__task *task, am_status status)
{
    am__p2p_count(p2p, task, -1);
    am__task_finish(task, status);
}

static void fail_everywhere(struct am__p2p *p2p, struct am__task *task, am_status status)
{
    am__task_report(task, p2p->link, status);
    am__p2p_finish(p2p, task, status);
}

/* Ends the task if so. */
static bool device_failed(struct am__p2p *p2p, struct am__task *task)
{
    bool failed = AM__UNLIKELY(task->device.failed);
    if (failed)
        fail_everywhere(
            p2p, task,
            am__fail(AM_ERR_DEVICE, "on rank %d, %s", p2p->link->rank, am__last_error()));
    return failed;
}

static bool is_agreed_errand(const struct am__task *task)
{
    return task->device_op && task->device_op->agreed;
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

static am_status check_envelope(const struct am__p2p *p2p, const struct am__task *receive,
                                const struct am__envelope *envelope)
{
    if (envelope->dtype == receive->call.out.dtype && envelope->count == receive->count)
        return AM_OK;
    struct am__text text = {0};
    am__append(&text, "rank %d sent %zu x ", receive->stats.peer, (size_t)envelope->count);
    am__append_dtype(&text, envelope->dtype);
    am__append(&text, " with tag %d, rank %d expected %zu x ", envelope->tag, p2p->link->rank,
               receive->count);
    am__append_dtype(&text, receive->call.out.dtype);
    return am__fail(AM_ERR_MISMATCH, "%s", text.chars);
}

void am__deliver(struct am__p2p *p2p, struct am__task *receive, int sender,
                 const struct am__envelope *envelope)
{
    am__p2p_count(p2p, receive, -1);
    am__task_matched(receive);
    receive->stats.peer = sender;
    receive->stats.link = am__link_name(p2p->link, sender);
    am__p2p_count(p2p, receive, 1);
    am_status status = check_envelope(p2p, receive, envelope);
    if (status != AM_OK) {
        fail_everywhere(p2p, receive, status);
    } else if (envelope->kind == AM__EAGER) {
        size_t bytes = receive->view.bytes;
        am__view_write(&receive->view, 0, bytes, am__eager_payload(envelope, bytes));
        receive->stats.algorithm = "eager";
        if (!device_failed(p2p, receive))
            am__p2p_finish(p2p, receive, AM_OK);
    } else {
        struct am__p2p_peer *peer_state = &p2p->peers[sender];
        if (receive->device_op)
            receive->device_op->agreed = envelope->on_device;
        receive->send_id = envelope->send_id;
        /* A device can keep a reader in its fence for ever, and a thread that fails waits for the
         * readers of its buffer. */
        receive->token = receive->view.stage && p2p->link->one_process ? 0 : envelope->token;
        receive->stats.zero_copy = receive->token;
        receive->stage = receive->token ? AM__FIN : AM__CTS;
        move_to(receive->token ? &peer_state->pulling : &peer_state->outbox, receive);
    }
}

static void take_reply(struct am__p2p *p2p, int peer, const struct am__envelope *reply)
{
    struct am__task *send = am__find_rts(p2p->matcher, peer, reply->send_id);
    if (!send)
        return; /* it has failed since */
    if (reply->kind == AM__FIN && send->trace.entered)
        send->trace.matched =
            (int64_t)reply->token > send->trace.entered ? (int64_t)reply->token : 0;
    am__task_matched(send);
    send->stats.steps++;
    send->stats.zero_copy = reply->kind == AM__FIN;
    if (send->device_op)
        send->device_op->agreed = reply->on_device;
    if (reply->kind == AM__FIN || is_agreed_errand(send))
        am__p2p_finish(p2p, send, AM_OK);
    else
        move_to(&p2p->peers[peer].sending, send);
}

/* Of an envelope from the network. */
static bool is_sound(const struct am__envelope *envelope)
{
    size_t bytes = am__slot_bytes(envelope), block, payload;
    if (bytes < offsetof(struct am__envelope, short_payload))
        return false;
    if (envelope->kind != AM__EAGER)
        return (envelope->kind == AM__RTS || envelope->kind == AM__CTS) &&
               bytes == sizeof *envelope && !envelope->token;
    return (block = am_dtype_block(envelope->dtype)) &&
           !__builtin_mul_overflow(envelope->count / block, am__width(envelope->dtype), &payload) &&
           payload ==
               bytes - (size_t)(am__eager_payload(envelope, payload) - (const char *)envelope) &&
           payload < bytes;
}

static bool open_envelope(struct am__p2p *p2p, int peer)
{
    const struct am__envelope *envelope = am__peek(p2p->link, AM__ENVELOPES, peer);
    if (!envelope)
        return false;
    if (am__is_remote(p2p->link, peer) && !is_sound(envelope)) {
        am__report_garbled(p2p->link, peer);
    } else if (envelope->kind >= AM__CTS) {
        take_reply(p2p, peer, envelope);
    } else {
        struct am__task *receive = am__find_receive(p2p->matcher, peer, envelope->tag);
        if (receive)
            am__deliver(p2p, receive, peer, envelope);
        else if (am__keep_unexpected(p2p->matcher, peer, envelope, am__slot_bytes(envelope)) !=
                 AM_OK)
            am__report_failure(p2p->link, AM_ERR_MEMORY, am__next_collective(p2p->link), "recv", 0);
    }
    am__release(p2p->link, AM__ENVELOPES, peer);
    return true;
}

static size_t fill_envelope(struct am__envelope *envelope, const struct am__task *task)
{
    envelope->kind = (uint32_t)task->stage;
    envelope->tag = task->call.tag;
    envelope->dtype = task->call.in.dtype;
    envelope->count = task->count;
    if (task->stage != AM__EAGER) {
        memset(envelope->short_payload, 0, sizeof envelope->short_payload);
        envelope->send_id = task->send_id;
        envelope->on_device =
            task->stage == AM__RTS ? task->device_op != NULL : is_agreed_errand(task);
        /* A lender hears only once its buffer has been read, so it is told when that began. */
        envelope->token = task->stage == AM__FIN
                              ? (task->trace.entered ? (uint64_t)task->trace.matched : 0)
                              : task->token;
        return sizeof *envelope;
    }
    char *payload = am__eager_payload(envelope, task->view.bytes);
    am__view_read(&task->view, 0, task->view.bytes, payload);
    return (size_t)(payload - (char *)envelope) + task->view.bytes;
}

static bool post_envelope(struct am__p2p *p2p, int peer)
{
    struct am__p2p_peer *peer_state = &p2p->peers[peer];
    struct am__task *task = first_in(&peer_state->outbox);
    if (!task)
        return false;
    if (!task->published) {
        struct am__envelope *envelope = am__reserve(p2p->link, AM__ENVELOPES, peer);
        if (!envelope)
            return false;
        size_t bytes = fill_envelope(envelope, task);
        if (device_failed(p2p, task))
            return true;
        am__publish(p2p->link, AM__ENVELOPES, peer, bytes);
    }
    /* An offer or an acceptance must await its answer at once, which shows it to have arrived. */
    bool is_last_word = task->stage == AM__EAGER || is_agreed_errand(task);
    task->published = is_last_word && !am__flush(p2p->link, AM__ENVELOPES, peer);
    if (task->published)
        return false;
    if (task->stage == AM__RTS) {
        am__list_remove(&task->queued);
        am__keep_rts(p2p->matcher, task);
    } else if (task->stage == AM__CTS && !is_last_word) {
        move_to(&peer_state->receiving, task);
    } else {
        am__task_matched(task);
        am__p2p_finish(p2p, task, AM_OK);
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

static bool send_chunk(struct am__p2p *p2p, int peer)
{
    struct am__task *send = first_in(&p2p->peers[peer].sending);
    if (!send)
        return false;
    struct am__link *link = p2p->link;
    size_t bytes = am__min(send->view.bytes - send->moved, am__chunk_to(link, peer));
    bool sent = bytes && am__send_view(link, AM__P2P_DATA, peer, &send->view, send->moved, bytes);
    if (device_failed(p2p, send))
        return true;
    if (sent)
        count_chunk(send, bytes);
    if (send->moved < send->view.bytes || !am__flush(link, AM__P2P_DATA, peer))
        return sent;
    am__p2p_finish(p2p, send, AM_OK);
    return true;
}

static bool receive_chunk(struct am__p2p *p2p, int peer)
{
    struct am__task *receive = first_in(&p2p->peers[peer].receiving);
    const void *slot = receive ? am__peek(p2p->link, AM__P2P_DATA, peer) : NULL;
    if (!slot)
        return false;
    size_t bytes = am__min(receive->view.bytes - receive->moved,
                           am__peeked_bytes(p2p->link, AM__P2P_DATA, peer));
    am__view_write(&receive->view, receive->moved, bytes, slot);
    am__release(p2p->link, AM__P2P_DATA, peer);
    if (!device_failed(p2p, receive) && count_chunk(receive, bytes))
        am__p2p_finish(p2p, receive, AM_OK);
    return true;
}

static bool pull_chunk(struct am__p2p *p2p, int peer)
{
    struct am__link *link = p2p->link;
    struct am__task *receive = first_in(&p2p->peers[peer].pulling);
    if (!receive)
        return false;
    struct am__attachment attachment;
    am_status status = am__attach_buffer(link, peer, receive->token, &attachment);
    if (status != AM_OK) {
        fail_everywhere(p2p, receive, status);
        return true;
    }
    size_t bytes = am__min(receive->view.bytes - receive->moved, link->tuning.zero_copy_chunk);
    bool read = am__begin_read(link, AM__ANY_CALL);
    if (read) {
        am__view_write(&receive->view, receive->moved, bytes, attachment.base + receive->moved);
        read = am__end_read(link, AM__ANY_CALL);
    }
    am__detach_buffer(link, &attachment);
    if (read && !device_failed(p2p, receive) && count_chunk(receive, bytes))
        move_to(&p2p->peers[peer].outbox, receive);
    return read;
}

bool am__protocol_step(struct am__p2p *p2p, int peer)
{
    struct am__p2p_peer *peer_state = &p2p->peers[peer];
    int posted = 0, opened = 0;
    am__flush(p2p->link, AM__ENVELOPES, peer);
    while (posted < MOST_ENVELOPES && post_envelope(p2p, peer))
        posted++;
    /* Envelopes that nothing waits for stay in their slots, which holds a fast sender back. */
    while (opened < MOST_ENVELOPES && (peer_state->tasks || p2p->from_anyone) &&
           open_envelope(p2p, peer))
        opened++;
    bool moved = posted || opened;
    moved |= send_chunk(p2p, peer);
    moved |= receive_chunk(p2p, peer);
    moved |= pull_chunk(p2p, peer);
    peer_state->moves += moved;
    return moved;
}
