#include "launch/early_exit.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { REPORT_MILLISECONDS = 100 }; /* from a rank's connecting to its sending */

void early_exits_open(struct early_exits *early_exits, const struct job *job)
{
    *early_exits = (struct early_exits){.job = job, .listener = -1};
    struct am__run_marker run;
    if (am__read_run_marker(&run))
        early_exits->listener =
            am__unix_listen(am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
}

static void read_report(struct early_exits *early_exits, int socket)
{
    struct am__join_report report;
    poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, REPORT_MILLISECONDS);
    if (am__unix_receive(socket, &report, sizeof report, NULL) != sizeof report)
        return;
    int first_rank = rank_in_job(early_exits->job, 0);
    if (report.rank < first_rank || report.rank - first_rank >= early_exits->job->ranks)
        return;
    early_exits->settled[report.rank - first_rank] |= report.status == AM_OK || report.is_known;
    if (report.rank == 0)
        early_exits->first = report;
}

void early_exits_read_reports(struct early_exits *early_exits)
{
    for (int socket; (socket = am__unix_accept(early_exits->listener)) >= 0 || errno == ENOTUNIQ;) {
        if (socket >= 0)
            read_report(early_exits, socket);
        am__unix_close(socket);
    }
}

static _Noreturn void act_as_proxy(const struct early_exits *early_exits, int rank, int wait_status)
{
    const struct job *job = early_exits->job;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    am_options options = {.struct_size = sizeof options,
                          .rank = rank,
                          .size = job->nodes * job->ranks,
                          .timeout = AM_FOREVER};
    struct am__settings settings;
    struct am__bootstrap_config config;
    if (am__read_settings(&options, false, &settings, &config) != AM_OK)
        _exit(EXIT_FAILURE);
    am__bootstrap_as_proxy(&config, wait_status, &early_exits->first);
    _exit(EXIT_SUCCESS);
}

void early_exits_note_exit(struct early_exits *early_exits, int local_rank, int wait_status)
{
    int rank = rank_in_job(early_exits->job, local_rank);
    pid_t *child = rank ? &early_exits->proxy : &early_exits->root_proxy;
    early_exits_read_reports(early_exits);
    if (early_exits->listener < 0 || early_exits->settled[local_rank] || *child)
        return;
    *child = fork();
    if (*child == 0)
        act_as_proxy(early_exits, rank, wait_status);
}

void early_exits_note_child(struct early_exits *early_exits, pid_t pid)
{
    if (pid == early_exits->proxy)
        early_exits->proxy = -1;
    if (pid == early_exits->root_proxy)
        early_exits->root_proxy = -1;
}

bool early_exits_pending(const struct early_exits *early_exits)
{
    return early_exits->root_proxy > 0 || (early_exits->proxy > 0 && !early_exits->root_proxy);
}
