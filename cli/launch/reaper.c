#include "launch/reaper.h"

#include <dirent.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void become_subreaper(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static bool has_child(idtype_t type, pid_t pid)
{
    siginfo_t info;
    return waitid(type, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Tries every process, since not every kernel lists children in /proc. A child's pid cannot be
 * reused until it is reaped, so no stranger is hit. */
static int kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int killed = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && has_child(P_PID, pid) && kill(pid, SIGKILL) == 0)
            killed++;
    }
    closedir(processes);
    return killed;
}

void kill_descendants(void)
{
    for (int killed; has_child(P_ALL, 0) && (killed = kill_children()) > 0;)
        while (killed--)
            wait(NULL);
}
