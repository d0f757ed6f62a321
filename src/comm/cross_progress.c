#include "comm/cross_progress.h"

#include "comm/callback.h"
#include "comm/progress.h"
#include "os/thread.h"
#include "transport/remote.h"

enum { EVERY_POSTER = 1 };

_Atomic bool am__anyone_posted;

/* Every communicator that was ever posted on without a progress thread. */
static struct am__node posted_on = {&posted_on, &posted_on};
static pthread_rwlock_t lock;

/* Ranks that poll in turns could keep a writer out for ever, and POSIX has no way to prefer
 * writers. So a waiting writer holds this mutex, and new readers queue behind it. */
static pthread_mutex_t writer_queue;
static _Atomic bool writer_waits; /* relaxed: only a hint, as `lock` alone guards the list */

/* Lets a thread that posts on one communicator stay away from the list. */
static _Thread_local struct {
    const am_comm *latest; /* only compared */
    bool several;
    const struct am__callback_frame *callbacks;
} self;

static void reset_state(void)
{
    pthread_rwlock_init(&lock, NULL);
    pthread_mutex_init(&writer_queue, NULL);
    atomic_store_explicit(&writer_waits, false, memory_order_relaxed);
    am__list_init(&posted_on);
}

__attribute__((constructor)) static void watch_forks(void)
{
    reset_state();
    pthread_atfork(NULL, NULL, reset_state);
}

static void lock_to_write(void)
{
    pthread_mutex_lock(&writer_queue);
    atomic_store_explicit(&writer_waits, true, memory_order_relaxed);
    pthread_rwlock_wrlock(&lock);
    atomic_store_explicit(&writer_waits, false, memory_order_relaxed);
    pthread_mutex_unlock(&writer_queue);
}

static void lock_to_read(void)
{
    if (atomic_load_explicit(&writer_waits, memory_order_relaxed)) {
        pthread_mutex_lock(&writer_queue);
        pthread_mutex_unlock(&writer_queue);
    }
    pthread_rwlock_rdlock(&lock);
}

void am__register_poster(am_comm *comm)
{
    if (comm->threaded)
        return;
    self.several |= self.latest && self.latest != comm;
    self.latest = comm;
    /* Relaxed: it only says whose job the communicator is; its lock guards the work. */
    uintptr_t poster = atomic_load_explicit(&comm->poster, memory_order_relaxed);
    if (poster == am__thread_id())
        return;
    /* Calls that are still unfinished remain their own poster's too. */
    atomic_store_explicit(&comm->poster, am__is_contended(comm) ? EVERY_POSTER : am__thread_id(),
                          memory_order_relaxed);
    if (!poster) {
        atomic_store_explicit(&am__anyone_posted, true, memory_order_relaxed);
        lock_to_write();
        am__list_append(&posted_on, &comm->posted_on);
        pthread_rwlock_unlock(&lock);
    }
}

void am__unregister_posters(am_comm *comm)
{
    if (!atomic_load(&comm->poster))
        return;
    lock_to_write();
    am__list_remove(&comm->posted_on);
    pthread_rwlock_unlock(&lock);
}

void am__enter_callbacks(am_comm *comm, bool runs_callbacks, struct am__callback_frame *frame)
{
    *frame = (struct am__callback_frame){comm, self.callbacks, NULL, runs_callbacks};
    self.callbacks = frame;
    if (!atomic_load_explicit(&am__anyone_posted, memory_order_relaxed))
        atomic_store_explicit(&am__anyone_posted, true, memory_order_relaxed);
}

void am__leave_callbacks(const struct am__callback_frame *frame)
{
    self.callbacks = frame->outer;
}

const struct am__callback_frame *am__innermost_callbacks(void)
{
    return self.callbacks;
}

/* Callbacks may post, and so cannot run under the list's lock. The first communicator that has some
 * goes in `*calls_back`, and cannot be destroyed until run_callbacks. */
static bool progress_other(am_comm *comm, int64_t now, struct am__doorbell_set *doorbells,
                           am_comm **calls_back)
{
    /* Should another thread destroy it before the sleep, the kernel refuses the address. */
    if (doorbells)
        am__doorbell_arm(doorbells, &comm->link.doorbells[comm->link.rank]);
    pthread_mutex_lock(&comm->lock);
    /* Asked again: once it is false, the communicator's user goes on without the lock. */
    if (!am__is_contended(comm)) {
        pthread_mutex_unlock(&comm->lock);
        return false;
    }
    bool moved = am__progress_and_check(comm, now);
    bool has_callbacks = am__may_run_callbacks(comm);
    moved |= has_callbacks;
    if (has_callbacks && !*calls_back) {
        comm->callback_runners++;
        *calls_back = comm;
    }
    if (doorbells && !moved && comm->link.remote)
        am__arm_connections(&comm->link);
    am__unlock(comm);
    if (moved)
        am__doorbell_wake(&comm->link.doorbells[comm->link.rank]);
    return moved;
}

static void run_callbacks(am_comm *comm, am_comm *interrupted)
{
    struct am__callback_frame frame;
    am__enter_callbacks(interrupted, false, &frame);
    am__run_callbacks(comm);
    am__leave_callbacks(&frame);
    am__lock(comm);
    comm->callback_runners--;
    am__doorbell_wake(&comm->link.doorbells[comm->link.rank]); /* a destroy may wait for that */
    am__unlock(comm);
}

bool am__thread_posts_elsewhere(const am_comm *except)
{
    return self.several || self.callbacks || (self.latest && self.latest != except);
}

bool am__cross_progress(am_comm *except, int64_t now, struct am__doorbell_set *doorbells)
{
    if (!am__needs_cross_progress(except))
        return false;
    bool moved = false, any = false;
    am_comm *calls_back = NULL;
    lock_to_read();
    AM__EACH (node, &posted_on) {
        am_comm *comm = AM__ITEM(node, am_comm, posted_on);
        uintptr_t poster = atomic_load_explicit(&comm->poster, memory_order_relaxed);
        if (comm == except || !am__is_contended(comm) ||
            (poster != am__thread_id() && poster != EVERY_POSTER))
            continue;
        any = true;
        moved |= progress_other(comm, now, doorbells, &calls_back);
    }
    pthread_rwlock_unlock(&lock);
    for (const struct am__callback_frame *frame = self.callbacks; frame; frame = frame->outer)
        if (frame->comm != except)
            moved |= progress_other(frame->comm, now, doorbells, &calls_back);
    if (!any) {
        self.latest = except;
        self.several = false;
    }
    if (calls_back)
        run_callbacks(calls_back, except);
    return moved;
}
