/* One started fabric: a UCX worker, which all its streams share under one lock.
 *
 * Callers drive the worker as they poll. A thread drives it when they do not: it sleeps on the
 * worker's descriptor, but while callers poll it only naps, so that messages do not wake it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <ucp/api/ucp.h>

#include "transport/ucx/parcel.h"

enum { BUCKETS = 256, REMEMBERED_TAGS = 1024 };

enum rest { AWAKE, NAPPING, SLEEPING };

struct worker {
    pthread_mutex_t lock;
    ucp_context_h context;
    ucp_worker_h handle;
    struct pool pool;
    struct am__node flying; /* the parcels that UCX has */
    struct am__node peers;

    struct am__node channels[BUCKETS]; /* by their incoming tags */
    size_t channel_count;
    uint64_t closed_tags[REMEMBERED_TAGS]; /* the latest, for which parcels may be on their way */
    size_t closed_count;

    struct am__node running; /* in the list of workers whose threads run */
    pthread_t thread;
    pid_t process;
    int events, alarm; /* UCX's descriptor, and an eventfd */
    enum rest rest;
    size_t polls;       /* by callers, since one went to sleep or the thread began a nap */
    size_t vain_rounds; /* of the thread, since anything happened */
    bool halting;
};

/* The thread inherits the caller's signal mask. Gives 0 or an errno. */
int worker_start_thread(struct worker *worker);
void worker_halt_thread(struct worker *worker);

/* These need the lock. */

/* Gives whether anything happened. */
bool worker_poll(struct worker *worker);

/* UCX has new work, of which its descriptor may not tell. */
void worker_stir(struct worker *worker);

/* A caller is about to sleep. */
void worker_hand_over(struct worker *worker);
