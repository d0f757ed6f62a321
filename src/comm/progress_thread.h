/* The optional thread that advances posted calls. It sleeps while there are none, and while a
 * caller waits and so does the work itself. */
#pragma once

#include "comm/comm.h"

/* These need the lock. Starting is for the first post, and harmless afterwards. */
am_status am__progress_thread_start(am_comm *comm);
void am__progress_thread_wake(am_comm *comm);
void am__progress_thread_note_post(am_comm *comm);
void am__progress_thread_note_wait(am_comm *comm);

void am__progress_thread_stop(am_comm *comm);
