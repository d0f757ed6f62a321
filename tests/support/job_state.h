/* Memory that a job's ranks share with their watchdog. Private to the harness. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "support/job.h"

struct job_state {
    _Atomic double event_time;
    struct rank_state {
        _Atomic pid_t pid;
        atomic_int barriers;
        atomic_bool is_victim;
        char description[256];
    } ranks[MOST_RANKS];
};

extern struct job_state *job_state;

void job_state_open(void);
void job_state_close(void);
