/* Errors are written in a communicator's own numbers. Before the program sees one, a group's ranks
 * get their numbers in the whole job: rank 2 (rank 1 of group "dp"). */
#pragma once

#include "comm/comm.h"

/* `ranks` are the communicator's in `parent`, or with NULL for that, in the job. */
am_status am__set_shown_ranks(am_comm *comm, const am_comm *parent, const int *ranks);

/* Rewrites this thread's error, unless that has been done. */
void am__show_job_ranks(const am_comm *comm);
