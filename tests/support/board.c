#include "support/board.h"

#include <signal.h>
#include <sys/mman.h>

static const double poll_seconds = 500e-6;

struct board *board;

void board_open(void)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
}

void board_close(void)
{
    munmap(board, sizeof *board);
    board = NULL;
}

void meet(const struct rank *self)
{
    int meeting = ++board->seats[self->index].meetings;
    for (int other = 0; other < self->size; other++)
        while (board->seats[other].meetings < meeting && !board->seats[other].doomed)
            pause_for(poll_seconds);
}

void set_moment(double time)
{
    board->moment = time;
}

double moment(void)
{
    while (board->moment == 0)
        pause_for(poll_seconds);
    return board->moment;
}

void doom(const struct rank *self)
{
    CHECK(!self->is_thread);
    board->seats[self->index].doomed = true;
}

void doom_by_signal(const struct rank *self, int signal, double delay)
{
    doom(self);
    double time = now() + delay;
    set_moment(time);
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
    pid_t pid = board->seats[index].pid;
    CHECK(pid > 0 && kill(pid, signal) == 0);
}
