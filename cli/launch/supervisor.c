#include "launch/supervisor.h"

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
#include "launch/early_exit.h"
#include "launch/reaper.h"
#include "launch/spawn.h"

#define SECONDS_FROM_TERM_TO_KILL 1.0
/* How long other nodes may take to hear of a rank that never joined, once ours have all ended. A
 * command that succeeds may have nothing to join, so it is held up only for ranks that wait now. */
#define SECONDS_TO_TELL_OF_FAILURE 10.0
#define SECONDS_TO_TELL_OF_SUCCESS 0.5

struct supervisor {
    const struct job *job;
    pid_t pids[AM_MAX_RANKS]; /* 0 for a rank that is not running */
    pid_t launcher_group;
    int running;
    int status;      /* of the first failure */
    double deadline; /* for the next step in ending the ranks */
    bool sent_term;
    bool signalled; /* the user may be ending the job */
    struct early_exits early_exits;
};

static void signal_ranks(const struct supervisor *supervisor, struct relayed_signal message)
{
    for (int rank = 0; rank < supervisor->job->ranks; rank++) {
        pid_t pid = supervisor->pids[rank];
        if (pid && !(message.from_terminal && getpgid(pid) == supervisor->launcher_group))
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

static void note_exit(struct supervisor *supervisor, int rank, int wait_status)
{
    pid_t pid = supervisor->pids[rank];
    supervisor->pids[rank] = 0;
    supervisor->running--;
    if (supervisor->running || supervisor->job->nodes > 1)
        early_exits_note_exit(&supervisor->early_exits, rank, wait_status);
    if (shell_status(wait_status) == 0 || supervisor->sent_term)
        return;
    report_failure(rank_in_job(supervisor->job, rank), pid, wait_status);
    if (supervisor->status)
        return;
    supervisor->status = shell_status(wait_status);
    if (!supervisor->job->keep_going)
        supervisor->deadline = seconds_now() + supervisor->job->grace;
}

/* False if no such child has exited. */
static bool reap(struct supervisor *supervisor, pid_t which)
{
    int wait_status;
    pid_t pid = waitpid(which, &wait_status, WNOHANG);
    for (int rank = 0; pid > 0 && rank < supervisor->job->ranks; rank++)
        if (supervisor->pids[rank] == pid)
            note_exit(supervisor, rank, wait_status);
    if (pid > 0)
        early_exits_note_child(&supervisor->early_exits, pid);
    return pid > 0;
}

/* waitpid(-1) goes by age, but the pending signal names the child that exited first. */
static void reap_in_order(struct supervisor *supervisor, int exits)
{
    struct signalfd_siginfo first;
    if (read(exits, &first, sizeof first) == sizeof first)
        reap(supervisor, (pid_t)first.ssi_pid);
    while (reap(supervisor, -1))
        continue;
}

/* False if the launcher is gone. */
static bool forward_signal(struct supervisor *supervisor, int launcher)
{
    struct relayed_signal message;
    if (read(launcher, &message, sizeof message) != sizeof message)
        return false;
    signal_ranks(supervisor, message);
    supervisor->signalled |= message.number != SIGUSR1 && message.number != SIGUSR2;
    return true;
}

static void end_ranks(struct supervisor *supervisor)
{
    if (!supervisor->sent_term)
        complain("ending the %d remaining rank%s", supervisor->running,
                 supervisor->running > 1 ? "s" : "");
    signal_ranks(supervisor,
                 (struct relayed_signal){.number = supervisor->sent_term ? SIGKILL : SIGTERM});
    supervisor->sent_term = true;
    supervisor->deadline = seconds_now() + SECONDS_FROM_TERM_TO_KILL;
}

static int milliseconds_until(double deadline)
{
    return (int)fmin(fmax(ceil((deadline - seconds_now()) * 1e3), 0), INT32_MAX);
}

/* False if the launcher is gone. */
static bool await_event(struct supervisor *supervisor, int launcher, int exits)
{
    struct pollfd events[] = {{.fd = launcher, .events = POLLIN},
                              {.fd = exits, .events = POLLIN},
                              {.fd = supervisor->early_exits.listener, .events = POLLIN}};
    if (poll(events, COUNT(events), milliseconds_until(supervisor->deadline)) <= 0)
        return true;
    if (events[0].revents && !forward_signal(supervisor, launcher))
        return false;
    if (events[1].revents)
        reap_in_order(supervisor, exits);
    if (events[2].revents)
        early_exits_read_reports(&supervisor->early_exits);
    return true;
}

/* False if the launcher is gone. */
static bool await_ranks(struct supervisor *supervisor, int launcher, int exits)
{
    while (supervisor->running) {
        if (!await_event(supervisor, launcher, exits))
            return false;
        if (supervisor->running && seconds_now() >= supervisor->deadline)
            end_ranks(supervisor);
    }
    return true;
}

/* False if the launcher is gone, or there is no more to do. */
static bool await_proxies(struct supervisor *supervisor, int launcher, int exits, double seconds)
{
    supervisor->deadline = seconds_now() + seconds;
    while (early_exits_pending(&supervisor->early_exits) && !supervisor->signalled) {
        if (seconds_now() >= supervisor->deadline)
            return true;
        if (!await_event(supervisor, launcher, exits))
            break;
    }
    return false;
}

static void tell_other_nodes(struct supervisor *supervisor, int launcher, int exits)
{
    if (!await_proxies(supervisor, launcher, exits, SECONDS_TO_TELL_OF_SUCCESS) ||
        !supervisor->status)
        return;
    double seconds = fmax(SECONDS_TO_TELL_OF_FAILURE, supervisor->job->grace);
    complain("waiting up to %g s to tell the other nodes", seconds);
    await_proxies(supervisor, launcher, exits, seconds);
}

/* Ends those that did start. */
static void abandon_ranks(struct supervisor *supervisor)
{
    kill_descendants();
    memset(supervisor->pids, 0, sizeof supervisor->pids);
    if (supervisor->job->nodes > 1)
        early_exits_note_exit(&supervisor->early_exits, 0,
                              supervisor->status << 8 /* as waitpid gives it */);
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

int supervise(const struct job *job, int launcher, const sigset_t *rank_mask)
{
    struct supervisor supervisor = {
        .job = job, .launcher_group = getpgrp(), .running = job->ranks, .deadline = INFINITY};
    int exits = listen_only_to_children();
    become_subreaper();
    early_exits_open(&supervisor.early_exits, job);
    supervisor.status = spawn_ranks(job, rank_mask, supervisor.pids);

    /* Outlive a SIGKILL that is aimed at the launcher's group or name. */
    setpgid(0, 0);
    prctl(PR_SET_NAME, "rank-supervisor");

    if (supervisor.status)
        abandon_ranks(&supervisor);
    if ((supervisor.status || await_ranks(&supervisor, launcher, exits)) && job->nodes > 1)
        tell_other_nodes(&supervisor, launcher, exits);
    kill_descendants();
    return supervisor.status;
}
