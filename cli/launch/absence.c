#include "launch/absence.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { REPORT_MILLISECONDS = 100 }; /* from a rank's connecting to its sending */

void absences_open(struct absences *absences, const struct job *job)
{
    *absences = (struct absences){.job = job, .listener = -1};
    struct am__run_marker run;
    if (am__read_run_marker(&run))
        absences->listener =
            am__unix_listen(am__format_run_marker(&run, (char[AM__RUN_MARKER_BYTES]){0}));
}

static void read_report(struct absences *absences, int socket)
{
    struct am__join_report report;
    poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, REPORT_MILLISECONDS);
    if (am__unix_receive(socket, &report, sizeof report, NULL) != sizeof report)
        return;
    int first_rank = rank_in_job(absences->job, 0);
    if (report.rank < first_rank || report.rank - first_rank >= absences->job->ranks)
        return;
    absences->settled[report.rank - first_rank] |= report.status == AM_OK || report.is_known;
    if (report.rank == 0)
        absences->first = report;
}

void absences_read_reports(struct absences *absences)
{
    for (int socket; (socket = am__unix_accept(absences->listener)) >= 0 || errno == ENOTUNIQ;) {
        if (socket >= 0)
            read_report(absences, socket);
        am__unix_close(socket);
    }
}

static _Noreturn void tell(const struct absences *absences, int rank, int wait_status)
{
    const struct job *job = absences->job;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    am_options options = {.struct_size = sizeof options,
                          .rank = rank,
                          .size = job->nodes * job->ranks,
                          .timeout = AM_FOREVER};
    struct am__settings settings;
    struct am__bootstrap_config config;
    if (am__read_settings(&options, false, &settings, &config) != AM_OK)
        _exit(EXIT_FAILURE);
    am__bootstrap_as_proxy(&config, wait_status, &absences->first);
    _exit(EXIT_SUCCESS);
}

void absences_note_exit(struct absences *absences, int local_rank, int wait_status)
{
    int rank = rank_in_job(absences->job, local_rank);
    pid_t *child = rank ? &absences->caller : &absences->stand_in;
    absences_read_reports(absences);
    if (absences->listener < 0 || absences->settled[local_rank] || *child)
        return;
    *child = fork();
    if (*child == 0)
        tell(absences, rank, wait_status);
}

void absences_note_child(struct absences *absences, pid_t pid)
{
    if (pid == absences->caller)
        absences->caller = -1;
    if (pid == absences->stand_in)
        absences->stand_in = -1;
}

bool absences_untold(const struct absences *absences)
{
    return absences->stand_in > 0 || (absences->caller > 0 && !absences->stand_in);
}
