/* Tells a job of a rank that exited before joining, which the others would wait for in vain.
 *
 * Ranks report to the launcher how their bootstrap ended. For one that exits without having joined,
 * a child process acts as its proxy: it tells rank 0, or if the rank was 0, takes its address and
 * tells each rank that connects. */
#pragma once

#include <sys/types.h>

#include "bootstrap/launcher.h"
#include "launch/launch.h"

struct early_exits {
    const struct job *job;
    int listener;                 /* readable when a rank reports; -1 if there is none */
    bool settled[AM_MAX_RANKS];   /* by local rank: nobody waits for it to join */
    struct am__join_report first; /* rank 0's last report */
    pid_t proxy, root_proxy;      /* 0 if not started, -1 once ended */
};

/* Call it before the ranks start. */
void early_exits_open(struct early_exits *early_exits, const struct job *job);
void early_exits_read_reports(struct early_exits *early_exits);
void early_exits_note_exit(struct early_exits *early_exits, int local_rank, int wait_status);

/* For every child that is reaped. */
void early_exits_note_child(struct early_exits *early_exits, pid_t pid);
bool early_exits_pending(const struct early_exits *early_exits);
