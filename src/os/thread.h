/* Starting, joining and yielding threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "allmesh/status.h"

/* With a stack of at least 2 MiB, and pinned to `cpus` unless that is NULL. Sets errno. */
bool am__create_thread(pthread_t *thread, const char *name, const cpu_set_t *cpus,
                       void *(*run)(void *), void *subject);

/* Starts such a thread with all signals blocked, so that signals go to the program's threads. */
am_status am__start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *subject);
void am__join_thread(pthread_t thread);

/* Its timed waits go by the clock of am__now. */
static inline void am__init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* No other running thread of the process has this number, but a later one may. Never 0 or 1. */
uintptr_t am__thread_id(void);

void am__yield(void);
/* For how many nanoseconds a waiter that shares its CPU does better to yield than to sleep. */
int64_t am__yield_time(void);
/* How often this thread has lost its CPU to another. */
long am__preemptions(void);
