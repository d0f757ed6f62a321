#include "comm/wait.h"

#include "comm/callback.h"
#include "comm/cross_progress.h"
#include "comm/progress.h"
#include "comm/progress_thread.h"
#include "os/thread.h"
#include "transport/remote.h"

enum {
    BLIND_POLLS = 64,      /* before the first look at the clock */
    POLLS_PER_CHECK = 256, /* while calls keep moving */
    POLLS_PER_TEST = 16,
};

#define DEFAULT_SPIN (30 * AM__MICROSECOND)
/* A virtual CPU that falls idle can take milliseconds to get its core back. With less patience than
 * that, two ranks end up waking each other in every call. */
#define DEDICATED_YIELD_TIME (4 * AM__MILLISECOND)
#define WAKE_UP_TIME (70 * AM__MICROSECOND) /* about what a sleeping peer needs to answer */
#define RECENTLY (10 * AM__MILLISECOND)
#define NO_YIELD_TIME (200 * AM__MILLISECOND)
#define LONGEST_SLEEP (100 * AM__MILLISECOND)
#define OVERSLEPT AM__SECOND

struct waiter {
    am_comm *comm;
    bool locks;
    bool (*over)(const void *);
    const void *subject;
    bool done;
    int64_t next_deadline;
    int64_t asked; /* when the program was last asked about interruptions, or the first sleep */
};

/* With a time, also checks deadlines, and advances this thread's other communicators; with
 * doorbells, arms every one whose ring could matter, before looking for work. Returns whether
 * anything changed. */
static bool poll_once(struct waiter *waiter, int64_t now, struct am__doorbell_set *doorbells)
{
    am_comm *comm = waiter->comm;
    am__doorbell *own_doorbell = &comm->link.doorbells[comm->link.rank];
    if (doorbells)
        am__doorbell_arm(doorbells, own_doorbell);
    if (waiter->locks)
        am__lock(comm);
    bool moved = now ? am__progress_and_check(comm, now) : am__progress(comm);
    bool has_callbacks = am__has_callbacks(comm) && am__may_run_callbacks(comm);
    waiter->next_deadline = comm->deadlines.next;
    waiter->done = waiter->over(waiter->subject);
    if (doorbells && !moved && comm->link.remote)
        am__arm_connections(&comm->link);
    if (waiter->locks) {
        am__unlock(comm);
        if (moved) /* the call that finished may be one that another thread sleeps on */
            am__doorbell_wake(own_doorbell);
    }
    if (AM__UNLIKELY(has_callbacks)) {
        am__run_callbacks(comm);
        return true;
    }
    return (now && !waiter->done && am__cross_progress(comm, now, doorbells)) || moved;
}

static void check_interruption(am_comm *comm)
{
    if (am__check_interruption(&comm->settings.interruption, comm->link.rank) != AM_OK)
        am__report_now(&comm->link, AM_ERR_ABORTED);
}

static bool sleep_once(struct waiter *waiter, int64_t now, int64_t waited)
{
    struct am__doorbell_set doorbells;
    doorbells.count = 0;
    if (now - waiter->asked >= AM__INTERRUPT_INTERVAL) {
        if (waiter->asked)
            check_interruption(waiter->comm);
        waiter->asked = now = am__now();
    }
    if (poll_once(waiter, now, &doorbells) || waiter->done)
        return true;
    /* Short at first: see doorbell.h. */
    int64_t length = waited / 4 < LONGEST_SLEEP ? waited / 4 : LONGEST_SLEEP;
    if (waiter->next_deadline > now && waiter->next_deadline - now < length)
        length = waiter->next_deadline - now;
    am__doorbells_sleep(&doorbells, length);

    /* This process was stopped, perhaps with the whole job, so the wait is no peer's fault. */
    if (am__now() - now > length + OVERSLEPT) {
        if (waiter->locks)
            am__lock(waiter->comm);
        waiter->comm->deadlines.resumed = am__now();
        if (waiter->locks)
            am__unlock(waiter->comm);
    }
    return false;
}

/* A yield can hand the CPU to unrelated work for a whole time slice. Peers then wait, and yield in
 * their turn, so that every call takes a slice. A sleeper is put back on its CPU when woken. */
static _Thread_local int64_t no_yields_until, last_slice_lost;

/* `*preemptions` is -1 before a stall's first yield. A yield that is long though nothing else ran
 * here was the hypervisor's doing, and sleeping would not help. */
static void yield_own_cpu(int64_t now, long *preemptions)
{
    *preemptions = *preemptions < 0 ? am__preemptions() : *preemptions;
    am__yield();
    if (am__now() - now <= am__yield_time() || am__preemptions() == *preemptions)
        return;
    if (now - last_slice_lost < RECENTLY) /* once may be a daemon's brief turn */
        no_yields_until = now + NO_YIELD_TIME;
    last_slice_lost = am__now();
}

/* Returns once something has changed. */
static void stall(struct waiter *waiter)
{
    const am_comm *comm = waiter->comm;
    bool spins = am__spins(comm);
    for (int polls = am__needs_cross_progress(comm) ? 0 : spins ? BLIND_POLLS : 1; polls; polls--) {
        if (spins)
            am__pause();
        else
            am__yield();
        if (poll_once(waiter, 0, NULL) || waiter->done)
            return;
    }
    int64_t spin = !spins ? 0 : comm->settings.spin < 0 ? DEFAULT_SPIN : comm->settings.spin;
    int64_t start = am__now(), awake = spin + (spins ? DEDICATED_YIELD_TIME : am__yield_time());
    if (spins && start < no_yields_until)
        spin = awake = spin + WAKE_UP_TIME;
    long preemptions = -1;
    for (int64_t now = start;; now = am__now()) {
        if (now - start >= awake) {
            if (sleep_once(waiter, now, now - start))
                return;
        } else if (poll_once(waiter, now, NULL) || waiter->done) {
            return;
        } else if (now - start < spin) {
            am__pause();
        } else if (spins) {
            yield_own_cpu(now, &preemptions);
        } else {
            am__yield();
        }
    }
}

void am__progress_until(am_comm *comm, bool locks, bool (*over)(const void *), const void *subject)
{
    struct waiter waiter = {.comm = comm, .locks = locks, .over = over, .subject = subject};
    for (unsigned polls = 1; !waiter.done; polls++)
        if (!poll_once(&waiter, polls % POLLS_PER_CHECK ? 0 : am__now(), NULL) && !waiter.done)
            stall(&waiter);
}

void am__wait_until(am_comm *comm, bool (*over)(const void *), const void *subject)
{
    comm->progress.waiters++;
    if (comm->progress.started)
        am__progress_thread_note_wait(comm);
    am__unlock(comm);
    am__progress_until(comm, true, over, subject);
    am__lock(comm);
    comm->progress.waiters--;
    am__progress_thread_wake(comm);
}

void am__progress_briefly(am_comm *comm, bool (*over)(const void *), const void *subject)
{
    struct waiter waiter = {.comm = comm, .locks = true, .over = over, .subject = subject};
    int64_t now = am__now();
    for (int polls = 0; polls < POLLS_PER_TEST && !waiter.done; polls++) {
        if (poll_once(&waiter, now, NULL) || waiter.done)
            continue;
        if (!am__spins(comm)) /* a loop of tests must not starve the rank that it waits for */
            am__yield();
        return;
    }
}
