#include "comm/small_calls.h"

#include "coll/small_task.h"
#include "coll/small_tensors.h"
#include "comm/fast_path.h"

AM__ALWAYS_INLINE enum am__fast_outcome run_as(am_comm *comm, const am_call *given, am_kind kind)
{
    struct am__small_call call;
    return am__read_small(&call, &comm->link, given, kind)
               ? am__fast_path(comm, &call, given->label, given->stats)
               : AM__NOT_BEGUN;
}

/* Each kind gets code of its own, as a call takes only some hundreds of instructions. */
enum am__fast_outcome am__run_small(am_comm *comm, const am_call *call)
{
    if (!am__is_readable(call))
        return AM__NOT_BEGUN;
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

/* The first post starts the progress thread, which may fail the call. */
bool am__post_small_call(am_comm *comm, const am_call *call)
{
    if (!comm->has_fast_path || (comm->threaded && !comm->progress.started) ||
        !am__is_engine_ready(comm) || !am__post_small_task(&comm->engine.call, call))
        return false;
    comm->fast_entered = am__trace_now(comm);
    return true;
}

void am__poll_small_call(am_comm *comm)
{
    enum { POLLS = 32 };
    for (int polls = am__spins(comm) ? POLLS : 0; polls && comm->engine.call.is_small; polls--)
        if (!am__engine_step(&comm->engine))
            am__pause();
}
