/* The state of the started UCX module: one UCX worker, which all connections share under one
 * lock.
 *
 * Callers progress the worker as they spin. A thread does so when they do not, and sleeps on the
 * worker's descriptor. While callers spin it backs off on a timer, so that messages do not wake
 * it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <ucp/api/ucp.h>

#include "transport/ucx/message_buffer.h"

enum { BUCKETS = 256, MOST_CONNECTIONS = 1 << 16, REMEMBERED_TAGS = 1024 };

enum sleep_state { AWAKE, BACKING_OFF, SLEEPING };

struct worker {
    pthread_mutex_t lock;
    ucp_context_h context;
    ucp_worker_h handle;
    struct pool pool;
    struct am__node in_flight; /* the buffers that UCX has */
    struct am__node peers;

    struct am__node connections[BUCKETS]; /* by their incoming tags */
    size_t connection_count;
    uint64_t closed_tags[REMEMBERED_TAGS]; /* the latest, for which messages may be on their way */
    size_t closed_count;

    struct am__node running; /* in the list of workers whose threads run */
    pthread_t thread;
    pid_t process;
    int events, wakeup; /* UCX's descriptor, and an eventfd */
    enum sleep_state sleep_state;
    size_t polls;      /* by callers, since one went to sleep or the thread began a backoff */
    size_t idle_polls; /* of the thread, since anything happened */
    bool stopping;
};

/* The thread inherits the caller's signal mask. Gives 0 or an errno. */
int worker_start_thread(struct worker *worker);
void worker_stop_thread(struct worker *worker);

/* These need the lock. */

/* Gives whether anything happened. */
bool worker_progress(struct worker *worker);

/* UCX has new work, of which its descriptor may not tell. */
void worker_notify(struct worker *worker);

/* A caller is about to sleep. */
void worker_prepare_sleep(struct worker *worker);
