#include "device/watcher.h"

#include "fault/detector.h"
#include "os/thread.h"

#define WATCH_INTERVAL (20 * AM__MILLISECOND)
#define DRAIN_INTERVAL (200 * AM__MICROSECOND)
#define LIVENESS_INTERVAL (100 * AM__MILLISECOND)

/* Tells whether nothing is left to wait for. */
static bool watch(struct am__device_watcher *watcher)
{
    struct am__device_context *context = watcher->context;
    struct am__link *link = context->link;
    if (watcher->aborted)
        return true;
    unsigned enqueued = context->enqueued;
    bool is_enqueuing = context->enqueuers, moved = false, idle = false;
    const char *why = context->backend->poll(context->handle, &moved, &idle);
    int64_t now = am__now(), timeout = context->timeout;
    moved |= timeout < watcher->timeout; /* a new call's time begins now */
    watcher->timeout = timeout;
    if (moved || (idle && !(is_enqueuing && enqueued == watcher->enqueued)))
        watcher->moved = now;
    watcher->enqueued = enqueued;
    idle &= !is_enqueuing;
    if (!idle && now >= watcher->next_liveness_check) {
        watcher->next_liveness_check = now + LIVENESS_INTERVAL;
        am__share_liveness_check(link, now);
    }
    if (why)
        am__device_fail(context, why);
    else if (now - watcher->moved > timeout)
        am__report_now(link, am__fail(AM_ERR_TIMEOUT, "rank %d waited %g s for the devices",
                                      link->rank, (double)timeout / 1e9));
    /* When idle too: NCCL's abort on one rank may wait for the others'. */
    watcher->aborted = am__has_failed(link, AM__ANY_CALL);
    if (watcher->aborted)
        context->backend->abort(context->handle);
    return idle;
}

static void rest(struct am__device_watcher *watcher, int64_t length)
{
    struct timespec until = am__timespec(am__now() + length);
    pthread_cond_timedwait(&watcher->wake, &watcher->lock, &until);
}

static void *serve(void *subject)
{
    struct am__device_watcher *watcher = subject;
    pthread_mutex_lock(&watcher->lock);
    for (bool idle = false; !(watcher->stopping && idle);) {
        rest(watcher, watcher->stopping ? DRAIN_INTERVAL : WATCH_INTERVAL);
        idle = watch(watcher);
    }
    pthread_mutex_unlock(&watcher->lock);
    return NULL;
}

am_status am__watcher_start(struct am__device_watcher *watcher, struct am__device_context *context)
{
    *watcher = (struct am__device_watcher){context, .moved = am__now()};
    pthread_mutex_init(&watcher->lock, NULL);
    am__init_condition(&watcher->wake);
    am_status status = am__start_thread(&watcher->thread, "allmesh watcher", serve, watcher);
    if (status != AM_OK)
        watcher->context = NULL;
    return status;
}

void am__watcher_drain(struct am__device_watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    while (!watch(watcher))
        rest(watcher, DRAIN_INTERVAL);
    pthread_mutex_unlock(&watcher->lock);
}

void am__watcher_stop(struct am__device_watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    watcher->stopping = true;
    pthread_cond_broadcast(&watcher->wake);
    pthread_mutex_unlock(&watcher->lock);
    am__join_thread(watcher->thread);
    pthread_cond_destroy(&watcher->wake);
    pthread_mutex_destroy(&watcher->lock);
}
