/* Simulates pthread's mutexes, read-write locks and conditions, through the linker's --wrap. The
 * real functions initialize and destroy them, and leave their first bytes zero. */
#include <errno.h>
#include <pthread.h>

#include "sim/kernel/scheduler.h"

struct lock {
    int16_t holders; /* readers, or WRITER */
    bool has_waiters;
};

enum { WRITER = -1 };

/* A time of the wall clock is much larger than any of the monotonic one. */
static int64_t deadline_of(const struct timespec *time)
{
    int64_t deadline = time->tv_sec * AM__SECOND + time->tv_nsec,
            offset = am__wall_clock() - sim_now;
    return deadline >= offset ? deadline - offset : deadline;
}

static int acquire(void *object, bool shares, int64_t until)
{
    struct lock *lock = object;
    enter_kernel();
    while (shares ? lock->holders == WRITER : lock->holders) {
        if (sim_now >= until)
            return until ? ETIMEDOUT : EBUSY;
        lock->has_waiters = true;
        wait_for(lock, until);
    }
    lock->holders = (int16_t)(shares ? lock->holders + 1 : WRITER);
    return 0;
}

static int release(void *object)
{
    struct lock *lock = object;
    CHECK(lock->holders);
    lock->holders = (int16_t)(lock->holders == WRITER ? 0 : lock->holders - 1);
    if (lock->has_waiters)
        signal_waiters(current->process, lock);
    lock->has_waiters = false;
    return 0;
}

static int await(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t until)
{
    release(mutex);
    wait_for(condition, until);
    acquire(mutex, false, AM__NEVER);
    return sim_now >= until ? ETIMEDOUT : 0;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return acquire(mutex, false, AM__NEVER);
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return acquire(mutex, false, 0);
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *until)
{
    return acquire(mutex, false, deadline_of(until));
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    return release(mutex);
}

int __wrap_pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    return acquire(lock, true, AM__NEVER);
}

int __wrap_pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    return acquire(lock, false, AM__NEVER);
}

int __wrap_pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    return release(lock);
}

int __wrap_pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    return await(condition, mutex, AM__NEVER);
}

int __wrap_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    return await(condition, mutex, deadline_of(until));
}

int __wrap_pthread_cond_broadcast(pthread_cond_t *condition)
{
    signal_waiters(current->process, condition);
    return 0;
}

int __wrap_pthread_cond_signal(pthread_cond_t *condition)
{
    return __wrap_pthread_cond_broadcast(condition);
}

/* A simulated process never forks, and the real forks are no business of the library's. */
int __wrap_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
    (void)prepare, (void)parent, (void)child;
    return 0;
}
