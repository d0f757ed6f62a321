/* One thread for each rank, all of which run one job at a time. */
#pragma once

#include "allmesh/status.h"

struct am__workers;

typedef void am__job(int rank, void *context);

am_status am__workers_start(int count, bool pinned, struct am__workers **workers);

/* Returns when all have finished. Refused while another job runs, or once they are dismissed. */
am_status am__workers_run(struct am__workers *team, am__job *job, void *context);

/* They end after the job at hand. Only destroying waits for that. */
void am__workers_dismiss(struct am__workers *team);
void am__workers_destroy(struct am__workers *team);
