/* Simulates os/thread.h and os/doorbell.h. */
#include "os/thread.h"

#include "sim/kernel/scheduler.h"

struct start {
    void *(*run)(void *);
    void *subject;
    struct thread *thread;
};

static void run_start(void *subject)
{
    const struct start *start = subject;
    start->run(start->subject);
}

bool am__create_thread(pthread_t *thread, const char *name, const cpu_set_t *cpus,
                       void *(*run)(void *), void *subject)
{
    (void)name, (void)cpus;
    struct start *start = allocate(sizeof *start);
    *start = (struct start){run, subject, start_thread(current->process, run_start, start)};
    *thread = (pthread_t)start;
    enter_kernel();
    return true;
}

am_status am__start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *subject)
{
    am__create_thread(thread, name, NULL, run, subject);
    return AM_OK;
}

void am__join_thread(pthread_t thread)
{
    join_thread(((struct start *)thread)->thread); /* NOLINT(performance-no-int-to-ptr) */
}

uintptr_t am__thread_id(void)
{
    return (uintptr_t)current;
}

void am__yield(void)
{
    current->calls += 4; /* it takes about a microsecond */
    enter_kernel();
}

int64_t am__yield_time(void)
{
    return yield_time;
}

long am__preemptions(void)
{
    return 0;
}

void am__doorbells_sleep(const struct am__doorbell_set *doorbells, int64_t nanoseconds)
{
    enter_kernel();
    CHECK(doorbells->count <= AM__MOST_DOORBELLS);
    for (int i = 0; i < doorbells->count; i++)
        if (atomic_load(doorbells->doorbell[i]) != doorbells->armed[i])
            return;
    current->doorbells = doorbells;
    sleep_for(nanoseconds > SHORTEST_SLEEP ? nanoseconds : SHORTEST_SLEEP);
    current->doorbells = NULL;
}

void am__futex_wake(am__doorbell *doorbell)
{
    enter_kernel();
    for (struct process *process = current->process->host->processes; process;
         process = process->next)
        for (struct thread *thread = process->threads; thread; thread = thread->next)
            for (int i = 0; thread->doorbells && i < thread->doorbells->count; i++)
                if (thread->doorbells->doorbell[i] == doorbell)
                    wake_thread(thread);
}
