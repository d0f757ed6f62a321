#include "support/job_state.h"

#include <signal.h>
#include <sys/mman.h>

static const double poll_seconds = 500e-6;

struct job_state *job_state;

void job_state_open(void)
{
    job_state =
        mmap(NULL, sizeof *job_state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(job_state != MAP_FAILED);
}

void job_state_close(void)
{
    munmap(job_state, sizeof *job_state);
    job_state = NULL;
}

void harness_barrier(const struct rank *self)
{
    int number = ++job_state->ranks[self->index].barriers;
    for (int other = 0; other < self->size; other++)
        while (job_state->ranks[other].barriers < number && !job_state->ranks[other].is_victim)
            pause_for(poll_seconds);
}

void set_event_time(double time)
{
    job_state->event_time = time;
}

double event_time(void)
{
    while (job_state->event_time == 0)
        pause_for(poll_seconds);
    return job_state->event_time;
}

void become_victim(const struct rank *self)
{
    CHECK(!self->is_thread);
    job_state->ranks[self->index].is_victim = true;
}

void become_victim_of_signal(const struct rank *self, int signal, double delay)
{
    become_victim(self);
    double time = now() + delay;
    set_event_time(time);
    if (delay == 0) {
        raise(signal);
        return;
    }
    signal_self_at(signal, time);
}

void signal_self_at(int signal, double time)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec once = {.it_value = to_timespec(time)};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, TIMER_ABSTIME, &once, NULL) == 0);
}

void signal_rank(int index, int signal)
{
    pid_t pid = job_state->ranks[index].pid;
    CHECK(pid > 0 && kill(pid, signal) == 0);
}
