/* Sends, receives and probes on contiguous buffers. A small blocking message within a host first
 * tries a fast path with no task or lock, as long as nothing is posted. */
#include <stdlib.h>

#include "allmesh/messages.h"
#include "comm/fast_path.h"
#include "comm/progress.h"
#include "comm/request.h"
#include "comm/run.h"
#include "p2p/eager.h"

struct message {
    am_kind kind;
    const void *data;
    size_t count;
    am_dtype dtype;
    int peer, tag;
    am_envelope *envelope;
    bool up_to;
};

static inline bool may_bypass_tasks(const am_comm *comm)
{
    return !am__is_contended(comm) && comm->forks == am__forks &&
           !am__has_failed(&comm->link, AM__ANY_CALL) && !am__anyone_left(&comm->link) &&
           !am__needs_cross_progress(comm);
}

/* NULL if the message cannot take the fast path. */
AM__ALWAYS_INLINE struct am__p2p_peer *fast_peer(const am_comm *comm, const struct message *message)
{
    bool may = comm && may_bypass_tasks(comm) && comm->p2p.peers &&
               (unsigned)message->peer < (unsigned)comm->link.size &&
               !am__is_remote(&comm->link, message->peer) && message->tag >= 0 && message->data &&
               am__is_numeric(message->dtype) && message->count <= UINT32_MAX &&
               !am__is_tracing(comm->tracer);
    return may ? comm->p2p.peers[message->peer] : NULL;
}

AM__ALWAYS_INLINE void finish_fast(am_comm *comm, const char *name, int peer, size_t sent,
                                   size_t received)
{
    comm->last = (am_stats){.name = name,
                            .algorithm = "eager",
                            .link = "memory",
                            .number = am__count_up(&comm->p2p.started),
                            .participants = 2,
                            .peer = peer,
                            .steps = 1,
                            .bytes_sent = sent,
                            .bytes_received = received};
}

AM__ALWAYS_INLINE bool send_fast(am_comm *comm, const struct message *send)
{
    struct am__p2p_peer *peer = fast_peer(comm, send);
    size_t bytes = send->count * am__width(send->dtype);
    if (!peer || am__coarse_now() >= comm->deadlines.next_liveness_check ||
        !am__send_at_once(&comm->link, peer, send->tag, send->dtype, send->count, send->data,
                          bytes))
        return false;
    finish_fast(comm, "send", send->peer, bytes, 0);
    return true;
}

/* Leaves the next envelope where it is, unless it is the very message. */
AM__ALWAYS_INLINE bool receive_fast(am_comm *comm, const struct message *receive)
{
    struct am__p2p_peer *peer = fast_peer(comm, receive);
    if (!peer || (!am__list_empty(&comm->p2p.matcher.unexpected) &&
                  am__find_unexpected(&comm->p2p.matcher, receive->peer, receive->tag)))
        return false;
    bool spins = am__spins(comm);
    const struct am__envelope *envelope;
    for (int patience = spins ? AM__FAST_POLLS : AM__FAST_YIELDS;
         !(envelope = am__queue_peek(&comm->link, &peer->envelopes, receive->peer)); patience--) {
        if (!patience)
            return false;
        if (spins)
            am__pause();
        else
            am__yield();
    }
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
    finish_fast(comm, "recv", receive->peer, 0, bytes);
    return true;
}

static void describe(am_call *call, const struct message *message)
{
    size_t bytes = sizeof *call;
    __asm__("" : "+r"(bytes)); /* for a known length GCC emits `rep stos`, which is slow to start */
    memset(call, 0, bytes);
    call->kind = message->kind;
    call->peer = message->peer;
    call->tag = message->tag;
    call->envelope = message->envelope;
    call->up_to = message->up_to;
    am_tensor *tensor = message->kind == AM_SEND ? &call->in : &call->out;
    tensor->data = (void *)message->data;
    tensor->dtype = message->dtype;
    tensor->ndim = 1;
    tensor->shape[0] = message->count;
}

static void make_task(struct am__task *task, const struct message *message)
{
    am__task_init(task);
    describe(&task->call, message);
}

__attribute__((noinline)) static am_status run(am_comm *comm, const struct message *message)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    make_task(&task, message);
    return am__run(comm, &task);
}

static am_status post(am_comm *comm, const struct message *message, am_request **request)
{
    AM__TRY(am__begin_post(comm, 1, request));
    describe(&(*request)->calls->task.call, message);
    am__end_post(*request);
    return AM_OK;
}

am_status am_send(am_comm *comm, const void *data, size_t count, am_dtype dtype, int peer, int tag)
{
    struct message send = {AM_SEND, data, count, dtype, peer, tag, NULL, false};
    return send_fast(comm, &send) ? AM_OK : run(comm, &send);
}

am_status am_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer, int tag)
{
    struct message receive = {AM_RECV, data, count, dtype, peer, tag, NULL, false};
    return receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

am_status am_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype, int peer,
                        int tag, am_envelope *envelope)
{
    struct message receive = {AM_RECV, data, capacity, dtype, peer, tag, envelope, true};
    return receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

/* SIZE_MAX if no buffer can be so long. The call then refuses it. */
static size_t bytes_of(const struct message *message)
{
    size_t block = am_dtype_block(message->dtype), bytes;
    return !block ||
                   __builtin_mul_overflow(message->count / block, am__width(message->dtype), &bytes)
               ? SIZE_MAX
               : bytes;
}

static bool overlap(const struct message *one, const struct message *other)
{
    uintptr_t distance = (uintptr_t)one->data - (uintptr_t)other->data;
    return one->data && one->count && one->peer != AM_NULL_PEER && other->peer != AM_NULL_PEER &&
           bytes_of(one) <= PTRDIFF_MAX &&
           (distance < bytes_of(other) || -distance < bytes_of(one));
}

static am_status run_both(am_comm *comm, const struct message *send, const struct message *receive)
{
    AM__TRY(am__check_handle(comm));
    struct am__task tasks[2];
    void *copy = NULL;
    make_task(&tasks[0], send);
    make_task(&tasks[1], receive);
    if (overlap(send, receive)) {
        if ((copy = malloc(am__max(bytes_of(send), 1))))
            tasks[0].call.in.data = memcpy(copy, send->data, bytes_of(send));
        else
            am__task_set_error(&tasks[0], am__fail_memory());
    }
    am_status status = am__run_all(comm, tasks, 2);
    free(copy);
    return status;
}

am_status am_send_recv(am_comm *comm, const void *in, size_t in_count, int to, int in_tag,
                       void *out, size_t out_count, int from, int out_tag, am_dtype dtype,
                       am_envelope *envelope)
{
    struct message send = {AM_SEND, in, in_count, dtype, to, in_tag, NULL, false};
    struct message receive = {AM_RECV, out, out_count, dtype, from, out_tag, envelope, false};
    if (!send_fast(comm, &send))
        return run_both(comm, &send, &receive);
    return receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

am_status am_post_send(am_comm *comm, const void *data, size_t count, am_dtype dtype, int peer,
                       int tag, am_request **request)
{
    return post(comm, &(struct message){AM_SEND, data, count, dtype, peer, tag, NULL, false},
                request);
}

am_status am_post_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer, int tag,
                       am_envelope *envelope, am_request **request)
{
    return post(comm, &(struct message){AM_RECV, data, count, dtype, peer, tag, envelope, false},
                request);
}

am_status am_post_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype, int peer,
                             int tag, am_envelope *envelope, am_request **request)
{
    return post(comm, &(struct message){AM_RECV, data, capacity, dtype, peer, tag, envelope, true},
                request);
}

am_status am_recv_message(am_comm *comm, am_message *message, void *data, size_t capacity,
                          am_dtype dtype)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    /* That is what a probe of the null peer claims. */
    make_task(&task,
              &(struct message){AM_RECV, data, capacity, dtype, AM_NULL_PEER, 0, NULL, true});
    task.call.message = message;
    return am__run(comm, &task);
}

static void make_probe(struct am__task *task, int peer, int tag, am_envelope *envelope,
                       am_message **message)
{
    am__task_init(task);
    task->call = (am_call){.kind = AM_RECV, .peer = peer, .tag = tag, .envelope = envelope};
    task->purpose = "probe";
    task->p2p.probe = message ? AM__CLAIMS : AM__LOOKS;
    if (message)
        *message = NULL;
}

static am_status answer(const struct am__task *probe, am_message **message)
{
    am__write_results(probe);
    if (message)
        *message = probe->call.message;
    return AM_OK;
}

am_status am_probe(am_comm *comm, int peer, int tag, am_envelope *envelope, am_message **message)
{
    struct am__task probe;
    make_probe(&probe, peer, tag, envelope, message);
    AM__TRY(am__check_handle(comm));
    if (am__is_tracing(comm->tracer) && peer != AM_NULL_PEER) /* as it waits; a try only polls */
        am__trace_task(comm, &probe);
    AM__TRY(am__run(comm, &probe));
    return answer(&probe, message);
}

am_status am_try_probe(am_comm *comm, int peer, int tag, bool *found, am_envelope *envelope,
                       am_message **message)
{
    struct am__task probe;
    make_probe(&probe, peer, tag, envelope, message);
    AM__CHECK_ARG(found, "found is NULL");
    *found = false;
    AM__TRY(am__check_handle(comm));
    probe.call.timeout = AM_FOREVER;
    am__lock(comm);
    am__submit(comm, &probe);
    am__unlock(comm);
    am__progress_briefly(comm, am__has_finished, &probe);
    am__lock(comm);
    bool finished = probe.finished;
    am__p2p_cancel(&comm->p2p, &probe, AM_OK);
    am__unlock(comm);
    AM__TRY(am__record_error(comm, am__conclude(comm, &probe, 0)));
    *found = finished;
    return finished ? answer(&probe, message) : AM_OK;
}
