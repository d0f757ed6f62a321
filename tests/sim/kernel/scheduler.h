/* Simulated threads. Every thread has a CPU of its own, and its code takes time only at calls of
 * os/ functions. Among the threads that can run at one instant, the seed picks. */
#pragma once

#include "os/doorbell.h"
#include "sim/kernel/coroutine.h"
#include "sim/kernel/process.h"

/* The library's first sleeps on a doorbell are short in case it has missed a ring, which cannot
 * happen where one thread runs at a time. Longer ones save events. */
#define SHORTEST_SLEEP (10 * AM__MILLISECOND)

struct thread {
    struct process *process;
    struct thread *next; /* in the process */
    enum { RUNNABLE, WAITING, HELD /* would run, but its process is stopped */, ENDED } state;
    bool is_main;
    const void *awaited;
    const struct am__doorbell_set *doorbells; /* that it sleeps on */
    struct timer timeout;
    int calls, calls_until_switch;
    void (*run)(void *);
    void *subject;
    struct coroutine coroutine;
};

extern struct thread *current; /* NULL in a timer */
/* On average, how many calls a thread makes before others get a turn. */
extern int calls_per_turn;
extern int64_t thread_switches;
/* How long a waiting rank yields before it sleeps. A simulated sleeper wakes at once, so it loses
 * nothing by the default of 0. */
extern int64_t yield_time;

struct thread *start_thread(struct process *process, void (*run)(void *), void *subject);
void join_thread(struct thread *thread);

/* Until no process lives. False if that takes past a time, or more than so many switches. */
bool run_threads_until(int64_t time, int64_t switches);

/* Begins every os/ function: here the thread may lose its turn, be stopped or be killed. */
void enter_kernel(void);

/* Waits until the object is signalled, or until a time. It may also return for no reason. */
void wait_for(const void *object, int64_t until);
void signal_waiters(struct process *process, const void *object);
void wake_thread(struct thread *thread);
void sleep_for(int64_t time);

/* For process.c. The first does not return to a thread of that process. */
void end_threads(struct process *process);
void release_held_threads(struct process *process);
