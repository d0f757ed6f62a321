/* ALLMESH_TRACE: one file for the whole job, written as each rank destroys its last communicator.
 * A rank that cannot add to it, because the job has failed or rank 0 is not there, saves its part
 * as FILE.rankN. */
#pragma once

#include "comm/comm.h"

/* These do nothing unless the setting is there. The first is collective. */
am_status am__trace_process(am_comm *comm);
am_status am__trace_threads(am_comm **comms, int size);

/* With this thread's message, which it keeps: the program may not live to destroy anything. */
void am__trace_failure(const am_comm *comm);

void am__end_trace_job(struct am__tracer *tracer);
