/* A communicator, and the rule for touching it.
 *
 * While nothing is posted and there is no progress thread, only the caller can reach the state,
 * and takes no lock. Otherwise the communicator is `contended`: another thread may advance it. */
#pragma once

#include "bootstrap/settings.h"
#include "coll/engine.h"
#include "comm/deadlines.h"
#include "p2p/p2p.h"
#include "trace/tracer.h"

struct am__progress_thread {
    pthread_t thread;
    pthread_cond_t wake;
    bool started, stopping;
    int waiters; /* callers that are waiting, and so do its work */
    /* While the program waits right after each post, the thread naps, and posts do not wake it. */
    int64_t last_post;
    bool waits_promptly, naps;
};

struct am_comm {
    struct am__link link;
    _Atomic bool contended; /* changed under the lock, and set by the communicator's user alone */
    bool has_fast_path, has_team_fast_path;
    bool threaded;  /* it has a progress thread, by the program's choice or as it is bound */
    unsigned forks; /* am__forks when it was made */
    struct am__settings settings;
    am_stats last;

    struct am__tracer *tracer;
    int *job_ranks;                     /* each rank's number as it joined */
    uint64_t trace_id;                  /* unique among the communicators that share the tracer */
    int64_t fast_entered, fast_matched; /* of the fast path's latest call, or 0 */

    pthread_mutex_t lock;
    struct am__node unfinished; /* tasks */
    struct am__node requests;   /* posted, and not handed back yet */
    struct am__node spare_requests;
    size_t spare_count;
    struct am__node callbacks; /* requests whose callbacks are due */
    int callback_runners;      /* threads that run one, or are about to, without the lock */
    bool is_closed;            /* to posts, by its destroy */
    struct am__node allocations;
    struct am__engine engine;
    struct am__p2p p2p;
    struct am__progress_thread progress;

    struct am__deadlines deadlines;
    bool shrunk;
    bool failure_reported; /* to the user */
    char error[AM__ERROR_BYTES];
    char name[32];
    int *shown_ranks; /* for errors: each rank's number in the whole job; NULL if that is its own */
    struct am__thread_record *thread_records; /* of last_call.c, under the lock */

    bool bound;
    struct am__device_state *device_state; /* NULL while device tensors are staged */

    struct am__abort_group *abort_group; /* NULL outside a group */
    struct am__node in_abort_group;      /* under the abort group's lock */

    struct am__node posted_on; /* in the list of cross_progress.c, under that list's lock */
    _Atomic uintptr_t poster;  /* the thread whose calls are posted, or a mark for several */
};

struct am__subgroup;

/* Takes over a complete link, on failure too. A communicator that joins has no parent. */
am_status am__comm_create(struct am__link *link, const struct am__settings *settings,
                          const am_comm *parent, const struct am__subgroup *subgroup,
                          am_comm **result);

/* Between hosts, a barrier that the user's numbering leaves out. A rank that has yet to register
 * its link would miss control messages. A timeout of 0 is the communicator's. */
am_status am__await_registration(am_comm *comm, const char *purpose, double timeout);

/* What the program has not freed of its am_alloc memory. */
void am__free_allocations(am_comm *comm);

/* Whether a handle may be used. */
static inline am_status am__check_handle(const am_comm *comm)
{
    if (AM__UNLIKELY(!comm))
        return am__fail(AM_ERR_ARGUMENT, "the communicator is NULL");
    if (AM__UNLIKELY(comm->forks != am__forks))
        return am__fail(AM_ERR_CLOSED, "the communicator belongs to the parent of this fork");
    return AM_OK;
}

static inline int64_t am__timeout_of(const am_comm *comm, const struct am__task *task)
{
    return task->call.timeout != 0 ? am__duration(task->call.timeout) : comm->settings.timeout;
}

static inline bool am__is_contended(const am_comm *comm)
{
    /* Acquire: pairs with am__unlock, so the last helper's work is seen without the lock. */
    return atomic_load_explicit(&comm->contended, memory_order_acquire);
}

static inline void am__lock(am_comm *comm)
{
    pthread_mutex_lock(&comm->lock);
}

static inline void am__unlock(am_comm *comm)
{
    bool contended = comm->threaded || !am__list_empty(&comm->unfinished) ||
                     !am__list_empty(&comm->callbacks) || comm->callback_runners;
    atomic_store_explicit(&comm->contended, contended, memory_order_release);
    pthread_mutex_unlock(&comm->lock);
}

/* Returns the status. If it is bad, takes the lock and keeps this thread's error for am_error. */
am_status am__record_error(am_comm *comm, am_status status);
