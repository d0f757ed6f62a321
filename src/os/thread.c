#include "os/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "os/clock.h"
#include "util/error.h"

/* musl's default is 128 KiB: too little for the drivers and user functions that our threads run. */
enum { SMALLEST_STACK = 2 << 20 };

bool am__create_thread(pthread_t *thread, const char *name, const cpu_set_t *cpus,
                       void *(*run)(void *), void *subject)
{
    pthread_attr_t attributes;
    size_t usual = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &usual);
    pthread_attr_setstacksize(&attributes, am__max(usual, SMALLEST_STACK));
    int error = pthread_create(thread, &attributes, run, subject);
    pthread_attr_destroy(&attributes);
    if (!error)
        pthread_setname_np(*thread, name);
    if (!error && cpus) /* a container may forbid it, which costs only speed */
        pthread_setaffinity_np(*thread, sizeof *cpus, cpus);
    errno = error;
    return !error;
}

am_status am__start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *subject)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = am__create_thread(thread, name, NULL, run, subject);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started ? AM_OK : am__fail_errno("cannot start the thread \"%s\"", name);
}

void am__join_thread(pthread_t thread)
{
    pthread_join(thread, NULL);
}

uintptr_t am__thread_id(void)
{
    return (uintptr_t)pthread_self();
}

void am__yield(void)
{
    sched_yield();
}

int64_t am__yield_time(void)
{
    return 500 * AM__MICROSECOND;
}

long am__preemptions(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}
