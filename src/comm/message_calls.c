/* Sends, receives and probes on contiguous buffers. */
#include <stdlib.h>

#include "allmesh/messages.h"
#include "comm/message_fast_path.h"
#include "comm/progress.h"
#include "comm/request.h"
#include "comm/run.h"

static void describe(am_call *call, const struct am__flat_message *message)
{
    memset(call, 0, sizeof *call);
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

static void make_task(struct am__task *task, const struct am__flat_message *message)
{
    am__task_init(task);
    describe(&task->call, message);
}

__attribute__((noinline)) static am_status run(am_comm *comm,
                                               const struct am__flat_message *message)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    make_task(&task, message);
    return am__run(comm, &task);
}

AM__ALWAYS_INLINE am_status post(am_comm *comm, const struct am__flat_message *message,
                                 am_request **request)
{
    AM__TRY(am__begin_post(comm, 1, request));
    if (message->kind == AM_SEND && am__post_send_fast(*request, message))
        return AM_OK;
    describe(&(*request)->calls->task.call, message);
    if (message->kind == AM_SEND || !am__post_receive_fast(*request, message))
        am__end_post(*request);
    return AM_OK;
}

am_status am_send(am_comm *comm, const void *data, size_t count, am_dtype dtype, int peer, int tag)
{
    struct am__flat_message send = {AM_SEND, data, count, dtype, peer, tag, NULL, false};
    return am__send_fast(comm, &send) ? AM_OK : run(comm, &send);
}

am_status am_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer, int tag)
{
    struct am__flat_message receive = {AM_RECV, data, count, dtype, peer, tag, NULL, false};
    return am__receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

am_status am_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype, int peer,
                        int tag, am_envelope *envelope)
{
    struct am__flat_message receive = {AM_RECV, data, capacity, dtype, peer, tag, envelope, true};
    return am__receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

/* SIZE_MAX if no buffer can be so long. The call then refuses it. */
static size_t bytes_of(const struct am__flat_message *message)
{
    size_t block = am_dtype_block(message->dtype), bytes;
    return !block ||
                   __builtin_mul_overflow(message->count / block, am__width(message->dtype), &bytes)
               ? SIZE_MAX
               : bytes;
}

static bool overlap(const struct am__flat_message *one, const struct am__flat_message *other)
{
    uintptr_t distance = (uintptr_t)one->data - (uintptr_t)other->data;
    return one->data && one->count && one->peer != AM_NULL_PEER && other->peer != AM_NULL_PEER &&
           bytes_of(one) <= PTRDIFF_MAX &&
           (distance < bytes_of(other) || -distance < bytes_of(one));
}

static am_status run_both(am_comm *comm, const struct am__flat_message *send,
                          const struct am__flat_message *receive)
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
    struct am__flat_message send = {AM_SEND, in, in_count, dtype, to, in_tag, NULL, false};
    struct am__flat_message receive = {AM_RECV, out,     out_count, dtype,
                                       from,    out_tag, envelope,  false};
    if (!am__send_fast(comm, &send))
        return run_both(comm, &send, &receive);
    return am__receive_fast(comm, &receive) ? AM_OK : run(comm, &receive);
}

am_status am_post_send(am_comm *comm, const void *data, size_t count, am_dtype dtype, int peer,
                       int tag, am_request **request)
{
    return post(comm,
                &(struct am__flat_message){AM_SEND, data, count, dtype, peer, tag, NULL, false},
                request);
}

am_status am_post_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer, int tag,
                       am_envelope *envelope, am_request **request)
{
    return post(comm,
                &(struct am__flat_message){AM_RECV, data, count, dtype, peer, tag, envelope, false},
                request);
}

am_status am_post_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype, int peer,
                             int tag, am_envelope *envelope, am_request **request)
{
    return post(
        comm, &(struct am__flat_message){AM_RECV, data, capacity, dtype, peer, tag, envelope, true},
        request);
}

am_status am_recv_message(am_comm *comm, am_message *message, void *data, size_t capacity,
                          am_dtype dtype)
{
    AM__TRY(am__check_handle(comm));
    struct am__task task;
    /* That is what a probe of the null peer claims. */
    make_task(&task, &(struct am__flat_message){AM_RECV, data, capacity, dtype, AM_NULL_PEER, 0,
                                                NULL, true});
    task.call.message = message;
    return am__run(comm, &task);
}

static void make_probe(struct am__task *task, int peer, int tag, am_envelope *envelope,
                       am_message **message)
{
    am__task_init(task);
    task->call = (am_call){.kind = AM_RECV, .peer = peer, .tag = tag, .envelope = envelope};
    task->call.out.dtype = AM_U8; /* which the null peer's envelope keeps */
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
