#include "launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "console.h"
#include "launch/environment.h"
#include "launch/join_command.h"
#include "launch/reaper.h"
#include "launch/supervisor.h"

static sigset_t awaited_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&signals, numbers[i]);
    return signals;
}

static void relay(int pipe_end, const siginfo_t *info)
{
    bool has_key = info->si_signo == SIGINT || info->si_signo == SIGQUIT;
    struct relayed_signal message = {info->si_signo, has_key && info->si_code == SI_KERNEL};
    if (write(pipe_end, &message, sizeof message) < 0)
        complain("cannot forward signal %d: %s", message.number, strerror(errno));
}

/* Returns the supervisor's wait status. */
static int relay_until_exit(pid_t supervisor, int pipe_end, const sigset_t *signals)
{
    int status;
    while (waitpid(supervisor, &status, WNOHANG) != supervisor) {
        siginfo_t info;
        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD)
            relay(pipe_end, &info);
    }
    return status;
}

static void publish(struct job *job)
{
    complete_address(&job->address, job->nodes > 1);
    export_job(job);
    const char *secret = export_secret();
    if (job->nodes > 1 && job->node == 0)
        print_join_command(job, secret);
}

int launch(struct job *job)
{
    publish(job);
    sigset_t signals = awaited_signals(), original_mask;
    sigprocmask(SIG_BLOCK, &signals, &original_mask);
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard exit statuses */
    become_subreaper();

    int ends[2];
    pid_t supervisor = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (supervisor < 0)
        die(EXIT_FAILURE, "cannot start the job: %s", strerror(errno));
    if (supervisor == 0) {
        close(ends[1]);
        _exit(supervise(job, ends[0], &original_mask));
    }
    /* The reading end stays open here too, so that a late relay raises no SIGPIPE. */
    int status = relay_until_exit(supervisor, ends[1], &signals);
    close(ends[0]);
    close(ends[1]);
    if (WIFSIGNALED(status)) {
        kill_descendants();
        complain("the ranks' parent (pid %d) was killed by signal %d", supervisor,
                 WTERMSIG(status));
    }
    return shell_status(status);
}
