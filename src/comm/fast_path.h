/* The fast path: a blocking small call (coll/small_call.h) with no task, clock or system call. It
 * leaves the call to the engine if a peer is late or disagrees.
 *
 * It needs only that no collective is posted. On a contended communicator it holds the lock from
 * start to end, and advances posted messages while it polls. */
#pragma once

#include "coll/small_call.h"
#include "comm/cross_progress.h"
#include "comm/last_call.h"
#include "comm/team_fast_path.h"
#include "comm/trace_hook.h"
#include "comm/wait.h"
#include "os/thread.h"
#include "util/sized.h"

enum { AM__FAST_POLLS = 512, AM__FAST_YIELDS = 8, AM__FAST_PREFETCH = 2048 };

/* For the functions that hold a fast path. With so many copies, a compiler stops inlining. */
#define AM__FLATTEN __attribute__((flatten))

/* These are in fast_path.c. The first takes the lock if the communicator is contended, and keeps it
 * only if it returns true. */
bool am__fast_lock(am_comm *comm);
void am__fast_step_messages(am_comm *comm);
void am__fast_unlock(am_comm *comm);

/* With true, the caller has the right to touch the communicator, and the engine is idle. */
AM__ALWAYS_INLINE bool am__fast_enter(am_comm *comm, bool *locked)
{
    *locked = am__is_contended(comm) && am__fast_lock(comm);
    if (AM__LIKELY(am__list_empty(&comm->engine.queue) &&
                   !am__has_failed(&comm->link, AM__ANY_CALL) && !am__anyone_left(&comm->link)))
        return true;
    if (*locked)
        am__unlock(comm);
    return false;
}

static inline int am__fast_patience(const am_comm *comm)
{
    return am__spins(comm) ? AM__FAST_POLLS : AM__FAST_YIELDS;
}

/* One turn of a loop of polls. False once none is left. */
AM__ALWAYS_INLINE bool am__fast_pause(am_comm *comm, bool locked, int *polls)
{
    enum { POLLS_PER_STEP = 16 };
    if (!*polls)
        return false;
    if (--*polls % POLLS_PER_STEP == 0 && locked && comm->p2p.tasks)
        am__fast_step_messages(comm);
    if (am__spins(comm))
        am__pause();
    else
        am__yield();
    return true;
}

/* While the header is on its way: all that need not wait for the peers. Returns where this thread
 * keeps its own statistics, or NULL. */
AM__ALWAYS_INLINE am_stats *am__fast_posted(am_comm *comm, bool locked)
{
    comm->fast_entered = am__trace_now(comm);
    if (locked && comm->p2p.tasks)
        am__fast_step_messages(comm);
    return locked ? am__thread_stats(comm) : NULL;
}

AM__ALWAYS_INLINE void am__fast_count(am_comm *comm)
{
    comm->engine.started++;
    am__mark_finished(&comm->link, am__next_collective(&comm->link));
}

/* `own` is from am__fast_posted, and `result` is the caller's or NULL. */
AM__ALWAYS_INLINE void am__fast_record(am_comm *comm, const am_stats *stats, am_stats *own,
                                       am_stats *result)
{
    am__fast_count(comm);
    comm->last = *stats;
    if (own)
        *own = *stats;
    if (result && result->struct_size == sizeof *result) {
        *result = *stats;
        result->struct_size = sizeof *result;
    } else if (result) {
        am__write_sized(result, &comm->last, sizeof *stats, AM__SIZE_THROUGH(am_stats, zero_copy));
    }
}

AM__ALWAYS_INLINE void am__fast_leave(am_comm *comm, bool locked)
{
    if (locked)
        am__fast_unlock(comm);
    if (AM__UNLIKELY(am__needs_cross_progress(comm)))
        am__cross_progress(comm, am__now(), NULL);
}

/* Finds this rank's part in each peer's header. False leaves every header unread. */
AM__ALWAYS_INLINE bool am__fast_exchange(am_comm *comm, const struct am__small_call *call,
                                         bool locked, int polls, const void **parts)
{
    struct am__link *link = &comm->link;
    AM__EACH_PEER (peer, link) {
        const struct am__header *header;
        while (!(header = am__peek(link, AM__HEADERS, peer)))
            if (!am__fast_pause(comm, locked, &polls))
                return false;
        const char *part = parts[peer] = am__small_part(call, link, header);
        if (!part)
            return false;
        /* A kernel that does much with each line would otherwise wait for them in turn. */
        size_t prefetched =
            am__small_reads(call, peer) ? am__min(call->bytes, AM__FAST_PREFETCH) : 0;
        for (size_t at = AM__LINE; at < prefetched; at += AM__LINE)
            __builtin_prefetch(part + at);
    }
    AM__EACH_PEER (peer, link)
        am__release(link, AM__HEADERS, peer);
    return true;
}

/* For a checked handle. `label` and `result` are those of an am_call. */
AM__ALWAYS_INLINE enum am__fast_outcome
am__fast_path(am_comm *comm, const struct am__small_call *call, const char *label, am_stats *result)
{
    struct am__link *link = &comm->link;
    bool locked;
    if (!comm->has_fast_path)
        return comm->has_team_fast_path ? am__team_fast_path(comm, *call, result) : AM__NOT_BEGUN;
    if (!am__fits_flat_header(call, link) || !am__fast_enter(comm, &locked))
        return AM__NOT_BEGUN;
    am__post_small(call, link);
    am_stats *own = am__fast_posted(comm, locked);
    const am_stats stats = am__small_stats(call, link, comm->engine.started + 1);
    const void **parts = comm->engine.call.reducer.inputs;
    /* Or a core that runs ahead polls for the headers of the next call, and so takes their lines
     * from peers that are about to write them. A lock holds it back too. */
    if (!locked)
        am__pause();
    if (!am__fast_exchange(comm, call, locked, am__fast_patience(comm), parts))
        return AM__HEADER_POSTED;
    if (AM__UNLIKELY(comm->fast_entered))
        comm->fast_matched = call->bytes > AM__WORTH_TIMING ? am__now() : 0;
    am__write_small_result(call, link, parts);
    am__dirty_small_parts(call, link, parts);
    am__fast_record(comm, &stats, own, result);
    if (AM__UNLIKELY(comm->fast_entered))
        am__trace_fast_path(comm, label, call->kind, call->root, call->length);
    am__fast_leave(comm, locked);
    return AM__SUCCEEDED;
}
