/* Harmless signals change nothing, and the library leaves signal handling to the program. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/job.h"

static atomic_int ticks;

static void count_tick(int signal)
{
    (void)signal;
    atomic_fetch_add_explicit(&ticks, 1, memory_order_relaxed);
}

/* Without SA_RESTART, so that every blocking system call is cut short. */
static void start_ticking(struct rank *self)
{
    (void)self;
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_tick}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL) == 0);
}

static void be_late(const struct rank *self, int turn)
{
    if (self->index == turn % self->size)
        pause_for(0.02);
}

static void interrupted_calls_carry_on(struct rank *self)
{
    be_late(self, self->round);
    if (!self->comm)
        join(self);
    be_late(self, 1);
    am_comm *group = split(self->comm, 0, 0);
    be_late(self, 2);
    struct arena arena = {alloc_shared(group, 1 << 20), 1 << 20};
    for (int turn = 0; turn < 4; turn++) {
        be_late(self, turn);
        check_every_kind(group, 20000, turn % 2 ? arena : (struct arena){0});
    }
    am_comm_destroy(group);
    CHECK(ticks > 0);
}

static void interruptions_neither_hasten_nor_put_off_a_deadline(struct rank *self)
{
    double start = now();
    if (self->index == 0) {
        CHECK_STATUS(am_run(self->comm, CALL(AM_BARRIER, .timeout = 0.1)), AM_ERR_TIMEOUT);
        CHECK(now() - start >= 0.1);
    }
    harness_barrier(self);
}

static void no_handler_is_installed(struct rank *self)
{
    struct sigaction before[SIGSYS + 1] = {0}, after;
    for (int signal = 1; signal <= SIGSYS; signal++)
        sigaction(signal, NULL, &before[signal]);
    join(self);
    check_usable(self->comm);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        sigaction(signal, NULL, &after);
        CHECK(after.sa_handler == before[signal].sa_handler);
    }
}

/* The program blocks a signal to wait for it. A library thread that took it would die of it. */
static void library_threads_take_no_signal(struct rank *self)
{
    sigset_t wanted, earlier;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    check_usable(self->comm);
    pthread_sigmask(SIG_BLOCK, &wanted, &earlier);
    CHECK(!sigismember(&earlier, SIGUSR1));
    kill(getpid(), SIGUSR1);
    pause_for(0.02);
    CHECK_EQUAL(sigwaitinfo(&wanted, NULL), SIGUSR1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(interrupted_calls_carry_on, .sizes = {3}, .rounds = 2, .unjoined = true,
                     .configure = start_ticking),
        ON_PROCESSES(interruptions_neither_hasten_nor_put_off_a_deadline, .sizes = {2},
                     .configure = start_ticking),
        ON_PROCESSES(no_handler_is_installed, .sizes = {2}, .unjoined = true,
                     .options.progress_thread = true),
        ON_PROCESSES(library_threads_take_no_signal, .sizes = {2}, .options.progress_thread = true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
