/* The fast path: a contiguous collective on a flat communicator whose input travels inline, with
 * no task, lock, clock or system call. It posts the very header that the engine would, so ranks may
 * mix the two, and it leaves the call to the engine if a peer is late or disagrees. */
#pragma once

#include "comm/cross_progress.h"
#include "comm/trace_hook.h"
#include "comm/wait.h"
#include "os/thread.h"

enum { AM__FAST_POLLS = 512, AM__FAST_YIELDS = 8, AM__FAST_PREFETCH = 2048 };

#define AM__NO_EXCHANGE SIZE_MAX

static inline bool am__may_bypass_engine(const am_comm *comm)
{
    return !am__is_contended(comm) && comm->forks == am__forks &&
           !am__has_failed(&comm->link, AM__ANY_CALL) && !am__anyone_left(&comm->link) &&
           !am__needs_cross_progress(comm);
}

static inline bool am__reduces_plainly(am_dtype dtype, am_op op)
{
    return am__can_reduce(dtype, op) && op != AM_SCALED_SUM;
}

static inline bool am__fits_fast_path(const am_comm *comm, size_t count, am_dtype dtype,
                                      size_t pieces)
{
    return comm && am__is_numeric(dtype) && count <= comm->link.tuning.inline_bytes &&
           count * pieces * am__width(dtype) <= comm->link.tuning.inline_bytes &&
           comm->has_fast_path && am__may_bypass_engine(comm);
}

/* Whether two buffers are there, and are apart unless the smaller is at `offset` in the larger. */
static inline bool am__are_disjoint_or_in_place(const void *smaller, size_t smaller_bytes,
                                                const void *larger, size_t larger_bytes,
                                                size_t offset)
{
    uintptr_t distance = (uintptr_t)smaller - (uintptr_t)larger;
    return smaller && larger &&
           (distance == offset || (distance >= larger_bytes && -distance >= smaller_bytes));
}

static inline uint64_t am__sign_contiguous(am_kind kind, am_op op, int root, am_dtype dtype,
                                           size_t count)
{
    return am__signature_of(am__fold(am__sign(kind, op, root, 0, 0, 1, false, dtype), count));
}

static inline uint64_t am__sign_barrier(void)
{
    return am__signature_of(am__sign(AM_BARRIER, 0, 0, 0, 0, 0, false, 0));
}

AM__ALWAYS_INLINE void am__fast_post(am_comm *comm, uint64_t signature, const void *in,
                                     size_t bytes)
{
    struct am__header *header = am__reserve(&comm->link, AM__HEADERS, AM__EVERYONE);
    bool is_short = bytes <= AM__SHORT_BYTES;
    char *payload = am__inline_payload(header, is_short, 0);
    if (bytes)
        memcpy(payload, in, bytes);
    header->word = signature | AM__INLINED | AM__READABLE | (is_short ? AM__SHORT : 0);
    am__publish(&comm->link, AM__HEADERS, AM__EVERYONE, (size_t)(payload - (char *)header) + bytes);
    comm->fast_entered = am__trace_now(comm); /* while the header is on its way */
}

/* Points the reducer's inputs at the `bytes` from `offset` in each peer's inline payload. False
 * leaves every header unread. */
AM__ALWAYS_INLINE bool am__fast_exchange(am_comm *comm, uint64_t signature, size_t offset,
                                         size_t bytes)
{
    struct am__link *link = &comm->link;
    bool spins = am__spins(comm);
    int patience = spins ? AM__FAST_POLLS : AM__FAST_YIELDS;
    AM__EACH_PEER (peer, &comm->link) {
        const struct am__header *header;
        while (!(header = am__peek(link, AM__HEADERS, peer))) {
            if (patience-- == 0)
                return false;
            if (spins)
                am__pause();
            else
                am__yield();
        }
        if (AM__UNLIKELY(am__signature_of(header->word) != signature))
            return false;
        comm->engine.call.reducer.inputs[peer] =
            am__inline_payload(header, header->word & AM__SHORT, 0) + offset;
        /* A kernel that does much with each line would otherwise wait for them in turn. */
        for (size_t at = AM__LINE; at < am__min(bytes, AM__FAST_PREFETCH); at += AM__LINE)
            __builtin_prefetch((const char *)comm->engine.call.reducer.inputs[peer] + at);
    }
    AM__EACH_PEER (peer, &comm->link)
        am__release(link, AM__HEADERS, peer);
    if (AM__UNLIKELY(comm->fast_entered))
        comm->fast_matched = bytes > AM__WORTH_TIMING ? am__now() : 0;
    return true;
}

/* `rows` went to each rank if it was an exchange; otherwise pass AM__NO_EXCHANGE. */
AM__ALWAYS_INLINE am_status am__fast_finish(am_comm *comm, const char *name, size_t sent,
                                            size_t received, size_t rows)
{
    uint64_t number = ++comm->engine.started;
    am__mark_finished(&comm->link, am__next_collective(&comm->link));
    comm->last = (am_stats){
        .name = name,
        .algorithm = "one-shot",
        .link = "memory",
        .number = number,
        .participants = comm->link.size,
        .peer = -1,
        .steps = 1,
        .bytes_sent = sent,
        .bytes_received = received,
    };
    if (AM__UNLIKELY(comm->fast_entered))
        am__trace_fast_path(comm, rows != AM__NO_EXCHANGE, rows);
    return AM_OK;
}
