/* Progress: submits a communicator's tasks, advances them, and checks their deadlines. All of these
 * need the right to touch the communicator: see comm.h. */
#pragma once

#include "comm/comm.h"

void am__submit(am_comm *comm, struct am__task *task);

/* One bounded step of every call that can take one. Returns whether anything changed. */
bool am__progress(am_comm *comm);

/* Looks for dead ranks and passed deadlines, if it is time to. Returns whether it found any. */
bool am__check_deadlines(am_comm *comm, int64_t now);

/* Starts all deadlines afresh. */
void am__restart_deadlines(am_comm *comm);
