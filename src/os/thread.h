/* Starting, joining and yielding threads. */
#pragma once

#include <pthread.h>

#include "allmesh/status.h"

/* pthread_create, with a stack of at least 2 MiB. Gives 0 or an error number. */
int am__create_thread(pthread_t *thread, void *(*run)(void *), void *subject);

/* Starts such a thread with all signals blocked, so that signals go to the program's threads. */
am_status am__start_thread(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *subject);
void am__join_thread(pthread_t thread);

void am__yield(void);
/* How often this thread has lost its CPU to another. */
long am__preemptions(void);
