/* A group's thread pool: one worker for each rank, all of which run one function at a time. */
#pragma once

#include "allmesh/status.h"

struct am__workers;

typedef void am__worker_function(int rank, void *context);

am_status am__workers_start(int count, bool pinned, struct am__workers **workers);

/* Returns when all have finished. For one caller at a time. Refused once they are stopped. */
am_status am__workers_run(struct am__workers *pool, am__worker_function *function, void *context);

/* They end after the function at hand. Only destroying waits for that. */
void am__workers_stop(struct am__workers *pool);
void am__workers_destroy(struct am__workers *pool);
