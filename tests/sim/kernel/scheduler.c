#include "sim/kernel/scheduler.h"

enum { CALL_NANOSECONDS = 200, MOST_RUNNABLE = 16 * AM_MAX_RANKS };

struct thread *current;
int calls_per_turn = 32;
int64_t thread_switches, yield_time;

static struct thread *runnable[MOST_RUNNABLE];
static int runnable_count;

static void make_runnable(struct thread *thread)
{
    CHECK(runnable_count < MOST_RUNNABLE);
    thread->state = RUNNABLE;
    runnable[runnable_count++] = thread;
}

void wake_thread(struct thread *thread)
{
    if (thread->state != WAITING)
        return;
    timer_cancel(&thread->timeout);
    make_runnable(thread);
}

static void time_out(void *thread)
{
    wake_thread(thread);
}

void wait_for(const void *object, int64_t until)
{
    current->state = WAITING;
    current->awaited = object;
    if (until < AM__NEVER)
        timer_set(&current->timeout, until);
    coroutine_suspend(&current->coroutine);
}

void signal_waiters(struct process *process, const void *object)
{
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->awaited == object)
            wake_thread(thread);
}

void sleep_for(int64_t time)
{
    wait_for(NULL, sim_now + time);
}

void enter_kernel(void)
{
    struct process *process = current->process;
    if (process->calls_until_fault && --process->calls_until_fault == 0)
        process->fault(process);
    if (++current->calls < current->calls_until_switch)
        return;
    int64_t time = (int64_t)current->calls * CALL_NANOSECONDS * process->slowness;
    current->calls = 0;
    current->calls_until_switch = 1 + random_below(&sim_rng, 2 * calls_per_turn);
    sleep_for(time);
}

static void end_thread(struct thread *thread)
{
    struct thread **place = &thread->process->threads;
    while (*place && *place != thread)
        place = &(*place)->next;
    *place = thread->next;
    thread->state = ENDED;
    timer_cancel(&thread->timeout);
    coroutine_release(&thread->coroutine);
}

void end_threads(struct process *process)
{
    while (process->threads)
        end_thread(process->threads);
    if (current && current->process == process)
        coroutine_suspend(&current->coroutine);
}

static void run_current(void)
{
    current->run(current->subject);
    if (current->is_main)
        exit_process(current->process);
    signal_waiters(current->process, current);
    end_thread(current);
    coroutine_suspend(&current->coroutine);
}

struct thread *start_thread(struct process *process, void (*run)(void *), void *subject)
{
    struct thread *thread = allocate(sizeof *thread);
    *thread = (struct thread){
        process,    process->threads,   .timeout = {time_out, thread, 0},
        .run = run, .subject = subject, .coroutine = {run_current, .statics = process->statics}};
    process->threads = thread;
    make_runnable(thread);
    return thread;
}

void join_thread(struct thread *thread)
{
    while (thread->state != ENDED)
        wait_for(thread, AM__NEVER);
}

void release_held_threads(struct process *process)
{
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == HELD)
            make_runnable(thread);
}

static void run_one(void)
{
    int index = runnable_count > 1 ? random_below(&sim_rng, runnable_count) : 0;
    struct thread *thread = runnable[index];
    runnable[index] = runnable[--runnable_count];
    if (thread->state == ENDED)
        return;
    if (thread->process->is_stopped) {
        thread->state = HELD;
        return;
    }
    add_to_digest((uint64_t)thread->process->pid);
    thread_switches++;
    current = thread;
    coroutine_resume(&thread->coroutine);
    current = NULL;
}

bool run_threads_until(int64_t time, int64_t switches)
{
    while (living_processes && thread_switches < switches) {
        if (runnable_count)
            run_one();
        else if (!fire_next_timer(time))
            break;
    }
    return !living_processes;
}
