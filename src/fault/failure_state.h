/* A communicator's failure state: whether it has failed, from which collective on, and the first
 * cause. It lies in the control block, so all ranks of a host see one; control messages carry it to
 * other hosts. */
#pragma once

#include "transport/link.h"

/* As a collective's number: what a send or receive asks with, as any failure fails those. */
#define AM__ANY_CALL (AM__NO_CALL - 1)

/* A call's id is a collective's number, or this with a number that only one rank knows. */
#define AM__OWN_CALL (UINT64_C(1) << 63)

static inline bool am__has_failed(const struct am__link *link, uint64_t collective)
{
    /* Acquire: the cause is written before this is lowered. */
    return atomic_load_explicit(&link->control->failed_from, memory_order_acquire) <= collective;
}

static inline bool am__anyone_left(const struct am__link *link)
{
    return atomic_load_explicit(&link->control->anyone_left, memory_order_relaxed);
}

static inline void am__mark_finished(struct am__link *link, uint64_t collective)
{
    /* Release: a peer that trusts this count finds all that the call published. */
    atomic_store_explicit(&link->members[link->rank].finished, collective, memory_order_release);
}

/* The first that this rank has not finished. */
static inline uint64_t am__next_collective(const struct am__link *link)
{
    return atomic_load(&link->members[link->rank].finished) + 1;
}

static inline void am__mark_entered(struct am__link *link)
{
    atomic_store_explicit(&link->members[link->rank].entered, am__next_collective(link),
                          memory_order_relaxed);
}

/* Fails the communicator with this thread's error, from collective number `from` on: earlier
 * ones can still finish on slower ranks. `call` and `id` say what found it, if anything. */
void am__report_failure(struct am__link *link, am_status status, uint64_t from, const char *call,
                        uint64_t id);

/* The same from this rank's next collective on, and for no call in particular. */
void am__report_now(struct am__link *link, am_status status);

/* For the network: a failure that another rank has found. */
void am__adopt_cause(struct am__link *link, const struct am__cause *cause, uint64_t from);

const struct am__cause *am__first_cause(const struct am__link *link);

/* Once it has failed: sets this thread's error to the cause, as told to a given call. */
am_status am__fail_with_cause(const struct am__link *link, uint64_t id);

/* "rank 3 (pid 812 on node-b)". */
void am__append_rank(struct am__text *text, const struct am__link *link, int rank);

/* A rank that has left without finishing the collective, or -1. */
static inline int am__early_leaver(const struct am__link *link, uint64_t collective)
{
    uint64_t leaver = atomic_load(&link->control->first_leaver);
    return leaver != AM__NO_LEAVER && am__leaver_finished(leaver) < collective
               ? am__leaver_rank(leaver)
               : -1;
}

static inline bool am__has_left(const struct am__link *link, int rank)
{
    return atomic_load(&link->members[rank].left);
}

/* "rank 1 and rank 5". Returns how many are marked. */
int am__append_ranks(struct am__text *text, const bool *marked, int size);
