#include "p2p/protocol.h"

#include "allmesh/collectives.h"
#include "fault/detector.h"
#include "p2p/eager.h"
#include "transport/remote.h"

enum { MOST_ENVELOPES = 64 }; /* in one step */

void am__p2p_finish(struct am__p2p *p2p, struct am__task *task, am_status status)
{
    if (task->p2p.is_kept)
        am__forget_task(&p2p->matcher, task);
    am__p2p_count(p2p, task, -1);
    am__task_finish(task, status);
}

static void fail_everywhere(struct am__p2p *p2p, struct am__task *task, am_status status)
{
    am__task_report(task, p2p->link, status);
    am__p2p_finish(p2p, task, am__fail_with_cause(p2p->link, am__task_id(task)));
}

/* Ends the task if so. */
static bool device_failed(struct am__p2p *p2p, struct am__task *task)
{
    bool failed = AM__UNLIKELY(task->p2p.staging.failed);
    if (failed)
        fail_everywhere(p2p, task, am__fail_on_rank(AM_ERR_DEVICE, p2p->link->rank));
    return failed;
}

static void move_to(struct am__node *list, struct am__task *task)
{
    am__list_remove(&task->queued);
    am__list_append(list, &task->queued);
}

static am_status check_envelope(const struct am__p2p *p2p, const struct am__task *receive,
                                const struct am__envelope *envelope)
{
    const am_call *call = &receive->call;
    if (envelope->dtype == call->out.dtype &&
        (envelope->count == receive->p2p.count ||
         (call->up_to && envelope->count < receive->p2p.count)))
        return AM_OK;
    struct am__text text = {0};
    am__append(&text, "rank %d sent %zu x ", receive->stats.peer, (size_t)envelope->count);
    am__append_dtype(&text, envelope->dtype);
    am__append(&text, " with tag %d, rank %d expected %s%zu x ", envelope->tag, p2p->link->rank,
               call->up_to ? "at most " : "", receive->p2p.count);
    am__append_dtype(&text, call->out.dtype);
    return am__fail(AM_ERR_MISMATCH, "%s", text.chars);
}

static void match(struct am__p2p *p2p, struct am__task *receive, int sender, int tag)
{
    am__task_matched(receive);
    receive->call.tag = tag;
    receive->p2p.state = AM__EAGER;
    if (receive->stats.peer != AM_ANY_SOURCE)
        return;
    am__p2p_count(p2p, receive, -1);
    receive->stats.peer = sender;
    receive->stats.link = am__link_name(p2p->link, sender);
    am__p2p_count(p2p, receive, 1);
}

void am__answer_probe(struct am__p2p *p2p, struct am__task *probe, int sender,
                      const struct am__envelope *envelope, am_message *message)
{
    match(p2p, probe, sender, envelope->tag);
    probe->call.message = message;
    probe->call.out.dtype = envelope->dtype;
    probe->p2p.count = envelope->count;
    am__p2p_finish(p2p, probe, AM_OK);
}

/* Of a message that no receive takes now. The next receive would otherwise get them. */
static void drop_chunks_ahead(struct am__p2p_peer *sender, const struct am__envelope *envelope)
{
    if (envelope->kind == AM__RTS)
        sender->unwanted += envelope->ahead;
}

static void shorten(struct am__task *receive, size_t count)
{
    am_dtype dtype = receive->call.out.dtype;
    receive->p2p.count = count;
    receive->p2p.data.end = count / am_dtype_block(dtype) * am__width(dtype);
    receive->stats.bytes_received = receive->p2p.data.end;
}

/* From an eager message, or from the payload of a deferred one. */
static void copy_out(struct am__p2p *p2p, struct am__task *receive,
                     const struct am__envelope *envelope)
{
    size_t bytes = receive->p2p.data.end;
    if (AM__UNLIKELY(envelope->kind == AM__PAYLOAD && envelope->count != bytes)) {
        am__fail_garbled(p2p->link, receive->stats.peer);
        return;
    }
    am__view_write(&receive->p2p.data.view, 0, bytes, am__eager_payload(envelope, bytes));
    am__earn_credit(p2p, p2p->peers[receive->stats.peer], bytes);
    if (!device_failed(p2p, receive))
        am__p2p_finish(p2p, receive, AM_OK);
}

static void receive_deferred(struct am__p2p *p2p, struct am__task *receive, int sender,
                             uint64_t number)
{
    am_message *payload = am__find_payload(&p2p->matcher, sender, number);
    if (payload) {
        copy_out(p2p, receive, am__envelope_of(payload));
        am__free_claimed(payload);
        return;
    }
    receive->p2p.send_id = number;
    receive->p2p.state = AM__CTS;
    am__await_payload(&p2p->matcher, receive);
    if (!am__has_left(p2p->link, sender)) /* or else it has sent the payload already */
        move_to(&p2p->peers[sender]->outbox, receive);
}

void am__deliver(struct am__p2p *p2p, struct am__task *receive, int sender,
                 const struct am__envelope *envelope)
{
    match(p2p, receive, sender, envelope->tag);
    am_status status = check_envelope(p2p, receive, envelope);
    bool is_short = status == AM_OK && envelope->count < receive->p2p.count;
    if (is_short)
        shorten(receive, envelope->count);
    if (status != AM_OK) {
        drop_chunks_ahead(p2p->peers[sender], envelope);
        fail_everywhere(p2p, receive, status);
    } else if (envelope->kind == AM__EAGER) {
        receive->stats.algorithm = "eager";
        copy_out(p2p, receive, envelope);
    } else if (envelope->deferred) {
        receive_deferred(p2p, receive, sender, envelope->send_id);
    } else {
        struct am__p2p_peer *queues = p2p->peers[sender];
        if (receive->device.op) /* a backend moves whole tensors */
            receive->device.agreed =
                envelope->on_device == 1 + receive->device.captured && !is_short;
        receive->p2p.send_id = envelope->send_id;
        receive->p2p.ahead = envelope->ahead;
        /* A device can keep a reader in its fence for ever, and a thread that fails waits for the
         * readers of its buffer. */
        bool reads =
            envelope->token.address && !(receive->p2p.data.view.staging && p2p->link->one_process);
        if (reads)
            receive->p2p.token = envelope->token;
        receive->stats.zero_copy = reads;
        receive->p2p.state = reads ? AM__FIN : AM__CTS;
        move_to(reads ? &queues->reading : &queues->outbox, receive);
    }
}

static void take_reply(struct am__p2p *p2p, int peer, const struct am__envelope *reply)
{
    struct am__task *send = am__find_rts(&p2p->matcher, peer, reply->send_id);
    if (!send)
        return; /* it has failed since, or was deferred and has had credit */
    if (send->p2p.is_deferred) {
        am__queue_payload(p2p, send);
        return;
    }
    p2p->peers[peer]->unanswered--;
    if (send->p2p.ahead && !reply->ahead)
        am__set_range(&send->p2p.data, 0, send->p2p.data.end);
    send->stats.steps += send->p2p.data.chunks;
    if (reply->kind == AM__FIN && send->trace.entered)
        send->trace.matched = reply->matched > send->trace.entered ? reply->matched : 0;
    am__task_matched(send);
    send->stats.steps++;
    send->stats.zero_copy = reply->kind == AM__FIN;
    if (send->device.op)
        send->device.agreed = reply->on_device;
    if (reply->kind == AM__FIN || send->device.agreed)
        am__p2p_finish(p2p, send, AM_OK);
    else
        move_to(&p2p->peers[peer]->sending, send);
}

/* Of an envelope from the network. */
static bool is_well_formed(const struct am__envelope *envelope)
{
    size_t bytes = am__slot_bytes(envelope), block, payload;
    if (bytes < offsetof(struct am__envelope, short_payload))
        return false;
    if (envelope->kind == AM__PAYLOAD)
        return envelope->count < bytes && bytes == am__eager_length(envelope->count);
    if (envelope->kind != AM__EAGER)
        return (envelope->kind == AM__RTS || envelope->kind == AM__CTS ||
                envelope->kind == AM__CREDIT) &&
               bytes == sizeof *envelope && !envelope->token.address && !envelope->ahead;
    return (block = am_dtype_block(envelope->dtype)) &&
           !__builtin_mul_overflow(envelope->count / block, am__width(envelope->dtype), &payload) &&
           payload ==
               bytes - (size_t)(am__eager_payload(envelope, payload) - (const char *)envelope) &&
           payload < bytes;
}

static void fail_for_memory(struct am__p2p *p2p, int sender)
{
    am__set_error("no memory for an early message from rank %d", sender);
    am__report_failure(p2p->link, AM_ERR_MEMORY, am__next_collective(p2p->link), "recv", 0);
}

static void take_payload(struct am__p2p *p2p, int sender, const struct am__envelope *payload)
{
    struct am__task *receive = am__find_awaiting(&p2p->matcher, sender, payload->dtype);
    if (receive)
        copy_out(p2p, receive, payload);
    else if (!am__keep_payload(&p2p->matcher, sender, payload))
        fail_for_memory(p2p, sender);
}

static void take_message(struct am__p2p *p2p, int sender, const struct am__envelope *envelope)
{
    struct am__task *receive;
    while ((receive = am__find_receive(&p2p->matcher, sender, envelope->tag)) &&
           receive->p2p.probe == AM__LOOKS)
        am__answer_probe(p2p, receive, sender, envelope, NULL);
    if (receive && !receive->p2p.probe) {
        am__deliver(p2p, receive, sender, envelope);
        return;
    }
    drop_chunks_ahead(p2p->peers[sender], envelope);
    am_message *message = am__keep_unexpected(&p2p->matcher, sender, envelope);
    if (!message) {
        fail_for_memory(p2p, sender);
        return;
    }
    if (envelope->kind == AM__RTS)
        ((struct am__envelope *)message->envelope)->ahead = 0;
    if (receive) {
        am__claim(&p2p->matcher, message);
        am__answer_probe(p2p, receive, sender, envelope, message);
    }
}

static bool receive_envelope(struct am__p2p *p2p, struct am__p2p_peer *peer)
{
    const struct am__envelope *envelope = am__queue_peek(p2p->link, &peer->envelopes, peer->rank);
    if (!envelope)
        return false;
    if (peer->tasks > 2 && !am__is_remote(p2p->link, peer->rank))
        am__queue_prefetch(p2p->link, peer->rank);
    if (am__is_remote(p2p->link, peer->rank) && !is_well_formed(envelope))
        am__fail_garbled(p2p->link, peer->rank);
    else if (envelope->kind == AM__CREDIT)
        am__take_credit(p2p, peer, envelope->count);
    else if (envelope->kind == AM__PAYLOAD)
        take_payload(p2p, peer->rank, envelope);
    else if (envelope->kind >= AM__CTS)
        take_reply(p2p, peer->rank, envelope);
    else
        take_message(p2p, peer->rank, envelope);
    am__queue_release(p2p->link, &peer->envelopes, peer->rank);
    return true;
}

/* Credit may be among the envelopes that have come. Without any, the send is deferred. */
static void find_credit(struct am__p2p *p2p, struct am__p2p_peer *peer, struct am__task *send)
{
    while (!am__has_credit(p2p->link, peer, send->p2p.data.end)) {
        if (!receive_envelope(p2p, peer)) {
            send->p2p.state = AM__RTS;
            send->p2p.is_deferred = true;
            send->stats.algorithm = "rendezvous";
            return;
        }
    }
}

static bool carries_data(const struct am__task *task)
{
    return task->p2p.state == AM__EAGER || task->p2p.state == AM__PAYLOAD;
}

static void fill_envelope(struct am__envelope *envelope, const struct am__task *task)
{
    envelope->kind = (uint32_t)task->p2p.state;
    envelope->tag = task->call.tag;
    envelope->dtype = task->p2p.state == AM__PAYLOAD ? task->p2p.send_id : task->call.in.dtype;
    envelope->count = task->p2p.state == AM__PAYLOAD ? task->p2p.data.end : task->p2p.count;
    if (!carries_data(task)) {
        memset(envelope->short_payload, 0, sizeof envelope->short_payload);
        envelope->send_id = task->p2p.send_id;
        envelope->ahead = task->p2p.ahead;
        envelope->deferred = task->p2p.is_deferred;
        envelope->on_device =
            (task->p2p.state == AM__RTS ? task->device.op != NULL : task->device.agreed)
                ? 1 + task->device.captured
                : 0;
        if (task->p2p.state == AM__RTS)
            envelope->token = task->p2p.token;
        else if (task->p2p.state == AM__FIN && task->trace.entered)
            envelope->matched = task->trace.matched;
        return;
    }
    size_t bytes = task->p2p.data.end;
    am__view_read(&task->p2p.data.view, 0, bytes, am__eager_payload(envelope, bytes));
}

/* Within a host, a message of a few chunks would leave its receiver idle for the first of them. */
static size_t next_chunk(const struct am__link *link, int peer,
                         const struct am__chunk_transfer *data)
{
    enum { STAGES = 4, LEAST_STAGE = 16 << 10 };
    if (am__is_remote(link, peer))
        return SIZE_MAX;
    size_t most = link->tuning.pair_chunk;
    size_t stage = am__round_up(am__max(data->end / STAGES, LEAST_STAGE), AM__LINE);
    return am__even_chunk(data, am__min(stage, most));
}

/* How many chunks of a rendezvous can be published now, to be read before any others. */
static uint32_t count_chunks_ahead(struct am__link *link, const struct am__p2p_peer *peer,
                                   const struct am__task *send)
{
    struct am__writer *writer = am__writer_to(link, AM__P2P_DATA, peer->rank);
    if (!writer->ring.slots || peer->unanswered || !am__list_empty(&peer->sending) ||
        send->p2p.token.address || send->p2p.data.view.staging || send->device.op)
        return 0;
    uint32_t slots = link->tuning.slots[AM__P2P_DATA], chunks = 0;
    am__refresh_credit(link, AM__P2P_DATA, writer);
    struct am__chunk_transfer rest;
    am__set_range(&rest, 0, send->p2p.data.end);
    for (; writer->limit - writer->ring.count == slots && chunks < slots && am__bytes_left(&rest);
         chunks++)
        rest.at += next_chunk(link, peer->rank, &rest);
    return chunks;
}

static bool send_envelope(struct am__p2p *p2p, struct am__p2p_peer *peer)
{
    struct am__task *task = am__first_task(&peer->outbox);
    if (!task)
        return false;
    if (!task->p2p.unflushed) {
        if (task->p2p.state == AM__EAGER)
            find_credit(p2p, peer, task);
        if (task->p2p.state == AM__RTS && !task->p2p.is_deferred)
            task->p2p.ahead = count_chunks_ahead(p2p->link, peer, task);
        size_t bytes =
            carries_data(task) ? am__eager_length(task->p2p.data.end) : sizeof(struct am__envelope);
        struct am__envelope *envelope =
            am__queue_reserve(p2p->link, &peer->envelopes, peer->rank, bytes);
        if (!envelope)
            return false;
        fill_envelope(envelope, task);
        if (device_failed(p2p, task))
            return true;
        am__queue_publish(p2p->link, &peer->envelopes, peer->rank, bytes);
        if (task->p2p.state == AM__EAGER)
            am__spend_credit(peer, task->p2p.data.end);
    }
    /* An RTS or a CTS must await its answer at once, which shows it to have arrived. */
    bool is_final = carries_data(task) || task->device.agreed ||
                    (task->p2p.state == AM__CTS && !task->p2p.data.end && !task->p2p.is_deferred);
    task->p2p.unflushed = is_final && !am__flush(p2p->link, AM__ENVELOPES, peer->rank);
    if (task->p2p.unflushed)
        return false;
    if (task->p2p.state == AM__RTS) {
        am__list_remove(&task->queued);
        am__keep_rts(&p2p->matcher, task);
        if (task->p2p.is_deferred)
            am__await_credit(p2p, task);
        else
            peer->unanswered++;
        /* One can fail only for lack of memory, which has failed the communicator. */
        for (uint32_t chunk = 0; chunk < task->p2p.ahead; chunk++)
            am__send_chunk(p2p->link, AM__P2P_DATA, peer->rank, &task->p2p.data,
                           next_chunk(p2p->link, peer->rank, &task->p2p.data));
    } else if (task->p2p.state == AM__CTS && !is_final) {
        am__list_remove(&task->queued);
        if (!task->p2p.is_deferred)
            am__list_append(&peer->receiving, &task->queued);
    } else {
        am__task_matched(task);
        am__p2p_finish(p2p, task, AM_OK);
    }
    return true;
}

static bool send_chunk(struct am__p2p *p2p, int peer)
{
    struct am__task *send = am__first_task(&p2p->peers[peer]->sending);
    if (!send)
        return false;
    bool sent = am__send_chunk(p2p->link, AM__P2P_DATA, peer, &send->p2p.data,
                               next_chunk(p2p->link, peer, &send->p2p.data));
    send->stats.steps += sent;
    if (device_failed(p2p, send))
        return true;
    if (am__bytes_left(&send->p2p.data) || !am__flush(p2p->link, AM__P2P_DATA, peer))
        return sent;
    am__p2p_finish(p2p, send, AM_OK);
    return true;
}

/* After a chunk has come. */
static bool is_received(struct am__p2p *p2p, struct am__task *receive)
{
    receive->stats.steps++;
    return !device_failed(p2p, receive) && !am__bytes_left(&receive->p2p.data);
}

static bool receive_chunk(struct am__p2p *p2p, int peer)
{
    if (AM__UNLIKELY(p2p->peers[peer]->unwanted)) {
        if (!am__peek(p2p->link, AM__P2P_DATA, peer))
            return false;
        am__release(p2p->link, AM__P2P_DATA, peer);
        p2p->peers[peer]->unwanted--;
        return true;
    }
    struct am__task *receive = am__first_task(&p2p->peers[peer]->receiving);
    if (!receive || !am__receive_chunk(p2p->link, AM__P2P_DATA, peer, &receive->p2p.data, SIZE_MAX))
        return false;
    if (is_received(p2p, receive))
        am__p2p_finish(p2p, receive, AM_OK);
    return true;
}

static bool read_chunk(struct am__p2p *p2p, int peer)
{
    struct am__link *link = p2p->link;
    struct am__task *receive = am__first_task(&p2p->peers[peer]->reading);
    if (!receive)
        return false;
    struct am__attachment buffer;
    am_status status = am__attach_buffer(link, peer, receive->p2p.token, &buffer);
    if (status != AM_OK) {
        am__check_liveness(link); /* the buffer may be a dead rank's */
        fail_everywhere(p2p, receive, status);
        return true;
    }
    struct am__view source;
    am__view_flat(&source, buffer.base, receive->p2p.data.end);
    bool read = am__read_chunk(link, AM__ANY_CALL, &receive->p2p.data, &source,
                               link->tuning.zero_copy_chunk);
    am__detach_buffer(link, &buffer);
    if (read && is_received(p2p, receive))
        move_to(&p2p->peers[peer]->outbox, receive);
    return read;
}

bool am__protocol_step(struct am__p2p *p2p, struct am__p2p_peer *peer)
{
    int sent = 0, received = 0;
    size_t from_anyone = p2p->from_anyone;
    am__flush(p2p->link, AM__ENVELOPES, peer->rank);
    while (sent < MOST_ENVELOPES && send_envelope(p2p, peer))
        sent++;
    /* Envelopes that nothing waits for stay where they are, which saves copying them. After a
     * receive from any source it is the next peer's turn. */
    while (received < MOST_ENVELOPES && (peer->tasks || from_anyone) &&
           p2p->from_anyone == from_anyone && receive_envelope(p2p, peer))
        received++;
    while (received && sent < MOST_ENVELOPES && send_envelope(p2p, peer)) /* the replies */
        sent++;
    bool moved = sent || received;
    moved |= send_chunk(p2p, peer->rank);
    moved |= receive_chunk(p2p, peer->rank);
    moved |= read_chunk(p2p, peer->rank);
    peer->moves += moved;
    return moved;
}
