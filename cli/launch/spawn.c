#include "launch/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "console.h"
#include "launch/affinity.h"
#include "launch/environment.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 }; /* as in a shell */

struct spawner {
    const struct job *job;
    const sigset_t *mask;
    struct cpu_shares shares;
    pid_t pid;
};

/* Returns only on failure, with errno set. */
static void become_rank(const struct spawner *parent, int rank)
{
    /* The last defence, for when launcher and supervisor are killed together. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent->pid)
        _exit(EXIT_FAILURE);
    if (rank_in_job(parent->job, rank) > 0 &&
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return;
    export_rank(parent->job, rank);
    bind_thread(&parent->shares, rank);
    sigprocmask(SIG_SETMASK, parent->mask, NULL);
    execvp(parent->job->command[0], parent->job->command);
}

/* Returns 0 or an errno. The child sends its own through a pipe that a successful exec closes. */
static int spawn_rank(const struct spawner *spawner, int rank, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    *pid = fork();
    if (*pid == 0) {
        become_rank(spawner, rank);
        _exit(write(ends[1], &errno, sizeof errno) > 0 ? EXIT_NOT_EXECUTABLE : EXIT_FAILURE);
    }
    int error = *pid < 0 ? errno : 0;
    close(ends[1]);
    if (read(ends[0], &error, sizeof error) < 0)
        error = errno;
    close(ends[0]);
    return error;
}

int spawn_ranks(const struct job *job, const sigset_t *mask, pid_t *pids)
{
    struct spawner spawner = {.job = job, .mask = mask, .pid = getpid()};
    spawner.shares = divide_cpus(job->bind ? job->ranks : 0);
    int error = 0;
    for (int rank = 0; rank < job->ranks && !error; rank++) {
        error = spawn_rank(&spawner, rank, &pids[rank]);
        if (error)
            complain("cannot run \"%s\" as rank %d: %s", job->command[0], rank_in_job(job, rank),
                     strerror(error));
    }
    free(spawner.shares.sets);
    if (!error)
        return 0;
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
