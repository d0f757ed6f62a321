/* Tells a job of a rank that exited before joining, which the others would wait for in vain.
 *
 * Ranks report to the launcher how their joining ended. For one that exits without having joined, a
 * child process tells rank 0. If it was rank 0, a child takes its address and tells whoever calls.
 */
#ifndef CLI_LAUNCH_ABSENCE_H
#define CLI_LAUNCH_ABSENCE_H

#include <sys/types.h>

#include "bootstrap/launcher.h"
#include "launch/launch.h"

struct absences {
    const struct job *job;
    int listener;                 /* readable when a rank reports; -1 if there is none */
    bool settled[AM_MAX_RANKS];   /* by local rank: nobody waits for it to join */
    struct am__join_report first; /* rank 0's last report */
    pid_t caller, stand_in;       /* 0 if not started, -1 once ended */
};

/* Call it before the ranks start. */
void absences_open(struct absences *absences, const struct job *job);
void absences_read_reports(struct absences *absences);
void absences_note_exit(struct absences *absences, int local_rank, int wait_status);

/* For every child that is reaped. */
void absences_note_child(struct absences *absences, pid_t pid);
bool absences_untold(const struct absences *absences);

#endif
