#include "comm/small_calls.h"

#include "coll/small_tensors.h"
#include "comm/fast_path.h"
#include "comm/parts_fast_path.h"
#include "comm/request.h"

/* Long enough for ranks that post at the same time. The last rank to post never waits. */
enum { POLLS_IN_A_POST = 16 };

AM__ALWAYS_INLINE enum am__fast_outcome run_as(am_comm *comm, const am_call *given, am_kind kind)
{
    struct am__small_call call;
    return am__read_small(&call, &comm->link, given, kind)
               ? am__fast_path(comm, &call, given->label, given->stats)
               : AM__NOT_BEGUN;
}

/* Nothing may fail once the header is out: neither a request's memory nor a thread's start. */
static bool enter_to_post(am_comm *comm, bool *locked)
{
    if (am__is_contended(comm))
        am__register_poster(comm);
    if (!am__fast_enter(comm, locked))
        return false;
    if (comm->spare_count && comm->threaded == comm->progress.started && !comm->is_closed)
        return true;
    if (*locked)
        am__unlock(comm);
    return false;
}

AM__ALWAYS_INLINE enum am__fast_outcome post_as(am_comm *comm, const am_call *given, am_kind kind,
                                                am_request **result)
{
    struct am__link *link = &comm->link;
    struct am__small_call call;
    bool locked;
    if (!am__read_small(&call, link, given, kind) || !am__fits_flat_header(&call, link) ||
        !enter_to_post(comm, &locked))
        return AM__NOT_BEGUN;
    am__post_small(&call, link);
    comm->fast_entered = 0;
    if (locked && comm->p2p.tasks)
        am__fast_step_messages(comm);
    am_request *request = *result = am__add_request(comm, 1);
    struct am__task *task = &request->calls->task;
    task->header_posted = true;
    task->stats = am__small_stats(&call, link, comm->engine.started + 1);
    const void **parts = comm->engine.call.reducer.inputs;
    if (!am__fast_exchange(comm, &call, locked, am__spins(comm) ? POLLS_IN_A_POST : 0, parts)) {
        if (!locked) {
            am__register_poster(comm);
            am__lock(comm);
        }
        return AM__HEADER_POSTED;
    }
    am__write_small_result(&call, link, parts);
    am__dirty_small_parts(&call, link, parts);
    am__fast_count(comm);
    am__finish_unsubmitted(request, kind, given->stats);
    am__fast_leave(comm, locked);
    return AM__SUCCEEDED;
}

static enum am__fast_outcome run_over_parts(am_comm *comm, const am_call *given)
{
    const am_tensor *in = &given->in;
    struct am__small_call call = {AM_ALL_REDUCE, given->op, .dtype = in->dtype,
                                  .out = given->out.data};
    if ((unsigned)in->ndim > AM_MAX_DIMS ||
        !am__read_shapes(&call, comm->link.size, given, in, &given->out, in->ndim))
        return AM__NOT_BEGUN;
    return am__parts_fast_path(comm, &call, given->parts, given->stats);
}

/* Each kind gets code of its own, as a call takes only some hundreds of instructions. */
AM__FLATTEN enum am__fast_outcome am__run_small(am_comm *comm, const am_call *call)
{
    if (!am__is_readable(call))
        return AM__NOT_BEGUN;
    if (AM__UNLIKELY(am__parts_of(call)) && call->kind == AM_ALL_REDUCE)
        return run_over_parts(comm, call);
    switch (call->kind) {
#define CASE(kind) \
    case kind:     \
        return run_as(comm, call, kind);
        AM__EACH_SMALL_KIND(CASE)
#undef CASE
    default:
        return AM__NOT_BEGUN;
    }
}

/* A trace tells the post of a call from its wait, and so needs the task. */
AM__FLATTEN enum am__fast_outcome am__post_small_call(am_comm *comm, const am_call *call,
                                                      am_request **request)
{
    if (!am__is_readable(call) || !comm->has_fast_path || am__is_tracing(comm->tracer))
        return AM__NOT_BEGUN;
    switch (call->kind) {
#define CASE(kind) \
    case kind:     \
        return post_as(comm, call, kind, request);
        AM__EACH_SMALL_KIND(CASE)
#undef CASE
    default:
        return AM__NOT_BEGUN;
    }
}
