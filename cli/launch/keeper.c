#include "launch/keeper.h"

#include <allmesh.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "clock.h"
#include "console.h"
#include "launch/absence.h"
#include "launch/orphans.h"
#include "launch/spawn.h"

#define SECONDS_FROM_TERM_TO_KILL 1.0
/* How long other nodes may take to hear of a rank that never joined, once ours have all ended. A
 * command that succeeds may have nothing to join, so it is held up only for ranks that wait now. */
#define SECONDS_TO_TELL_OF_FAILURE 10.0
#define SECONDS_TO_TELL_OF_SUCCESS 0.5

struct keeper {
    const struct job *job;
    pid_t pids[AM_MAX_RANKS]; /* 0 for a rank that is not running */
    pid_t launcher_group;
    int running;
    int status;      /* of the first failure */
    double deadline; /* for the next step in ending the ranks */
    bool sent_term;
    bool signalled; /* the user may be ending the job */
    struct absences absences;
};

static void signal_ranks(const struct keeper *keeper, struct relayed_signal message)
{
    for (int rank = 0; rank < keeper->job->ranks; rank++) {
        pid_t pid = keeper->pids[rank];
        if (pid && !(message.from_terminal && getpgid(pid) == keeper->launcher_group))
            kill(pid, message.number);
    }
}

static void report_failure(int rank, pid_t pid, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        complain("rank %d (pid %d) was killed by signal %d (%s)", rank, pid, WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)));
    else
        complain("rank %d (pid %d) exited with status %d", rank, pid, WEXITSTATUS(wait_status));
}

static void note_exit(struct keeper *keeper, int rank, int wait_status)
{
    pid_t pid = keeper->pids[rank];
    keeper->pids[rank] = 0;
    keeper->running--;
    if (keeper->running || keeper->job->nodes > 1)
        absences_note_exit(&keeper->absences, rank, wait_status);
    if (shell_status(wait_status) == 0 || keeper->sent_term)
        return;
    report_failure(rank_in_job(keeper->job, rank), pid, wait_status);
    if (keeper->status)
        return;
    keeper->status = shell_status(wait_status);
    if (!keeper->job->keep_going)
        keeper->deadline = seconds_now() + keeper->job->grace;
}

/* False if no such child has exited. */
static bool reap(struct keeper *keeper, pid_t which)
{
    int wait_status;
    pid_t pid = waitpid(which, &wait_status, WNOHANG);
    for (int rank = 0; pid > 0 && rank < keeper->job->ranks; rank++)
        if (keeper->pids[rank] == pid)
            note_exit(keeper, rank, wait_status);
    if (pid > 0)
        absences_note_child(&keeper->absences, pid);
    return pid > 0;
}

/* waitpid(-1) goes by age, but the pending signal names the child that exited first. */
static void reap_in_order(struct keeper *keeper, int exits)
{
    struct signalfd_siginfo first;
    if (read(exits, &first, sizeof first) == sizeof first)
        reap(keeper, (pid_t)first.ssi_pid);
    while (reap(keeper, -1))
        continue;
}

/* False if the launcher is gone. */
static bool forward_signal(struct keeper *keeper, int launcher)
{
    struct relayed_signal message;
    if (read(launcher, &message, sizeof message) != sizeof message)
        return false;
    signal_ranks(keeper, message);
    keeper->signalled |= message.number != SIGUSR1 && message.number != SIGUSR2;
    return true;
}

static void end_ranks(struct keeper *keeper)
{
    if (!keeper->sent_term)
        complain("ending the %d remaining rank%s", keeper->running, keeper->running > 1 ? "s" : "");
    signal_ranks(keeper, (struct relayed_signal){.number = keeper->sent_term ? SIGKILL : SIGTERM});
    keeper->sent_term = true;
    keeper->deadline = seconds_now() + SECONDS_FROM_TERM_TO_KILL;
}

static int milliseconds_until(double deadline)
{
    return (int)fmin(fmax(ceil((deadline - seconds_now()) * 1e3), 0), INT32_MAX);
}

/* False if the launcher is gone. */
static bool await_event(struct keeper *keeper, int launcher, int exits)
{
    struct pollfd events[] = {{.fd = launcher, .events = POLLIN},
                              {.fd = exits, .events = POLLIN},
                              {.fd = keeper->absences.listener, .events = POLLIN}};
    if (poll(events, COUNT(events), milliseconds_until(keeper->deadline)) <= 0)
        return true;
    if (events[0].revents && !forward_signal(keeper, launcher))
        return false;
    if (events[1].revents)
        reap_in_order(keeper, exits);
    if (events[2].revents)
        absences_read_reports(&keeper->absences);
    return true;
}

/* False if the launcher is gone. */
static bool watch(struct keeper *keeper, int launcher, int exits)
{
    while (keeper->running) {
        if (!await_event(keeper, launcher, exits))
            return false;
        if (keeper->running && seconds_now() >= keeper->deadline)
            end_ranks(keeper);
    }
    return true;
}

/* False if the launcher is gone, or there is no more to do. */
static bool keep_telling(struct keeper *keeper, int launcher, int exits, double seconds)
{
    keeper->deadline = seconds_now() + seconds;
    while (absences_untold(&keeper->absences) && !keeper->signalled) {
        if (seconds_now() >= keeper->deadline)
            return true;
        if (!await_event(keeper, launcher, exits))
            break;
    }
    return false;
}

static void tell_other_nodes(struct keeper *keeper, int launcher, int exits)
{
    if (!keep_telling(keeper, launcher, exits, SECONDS_TO_TELL_OF_SUCCESS) || !keeper->status)
        return;
    double seconds = fmax(SECONDS_TO_TELL_OF_FAILURE, keeper->job->grace);
    complain("waiting up to %g s to tell the other nodes", seconds);
    keep_telling(keeper, launcher, exits, seconds);
}

/* Ends those that did start. */
static void abandon_ranks(struct keeper *keeper)
{
    kill_descendants();
    memset(keeper->pids, 0, sizeof keeper->pids);
    if (keeper->job->nodes > 1)
        absences_note_exit(&keeper->absences, 0, keeper->status << 8 /* as waitpid gives it */);
}

/* Blocks every signal, and returns a descriptor that reports children's exits. */
static int listen_only_to_children(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int exits = signalfd(-1, &signals, SFD_CLOEXEC);
    if (exits < 0)
        die(EXIT_FAILURE, "cannot watch the ranks: %s", strerror(errno));
    return exits;
}

int keep_job(const struct job *job, int launcher, const sigset_t *rank_mask)
{
    struct keeper keeper = {
        .job = job, .launcher_group = getpgrp(), .running = job->ranks, .deadline = INFINITY};
    int exits = listen_only_to_children();
    adopt_orphans();
    absences_open(&keeper.absences, job);
    keeper.status = spawn_ranks(job, rank_mask, keeper.pids);

    /* Outlive a SIGKILL that is aimed at the launcher's group or name. */
    setpgid(0, 0);
    prctl(PR_SET_NAME, "rank-keeper");

    if (keeper.status)
        abandon_ranks(&keeper);
    if ((keeper.status || watch(&keeper, launcher, exits)) && job->nodes > 1)
        tell_other_nodes(&keeper, launcher, exits);
    kill_descendants();
    return keeper.status;
}
