/* Requests that nobody need wait for: released ones, and those with a callback. They finish under
 * the communicator's lock, where no callback can run. So they join a list, and the next thread to
 * drop the lock at a safe place ends them. */
#pragma once

#include "comm/comm.h"

/* These four need the lock. */
void am__schedule_callback(am_request *request);

static inline bool am__has_callbacks(const am_comm *comm)
{
    return !am__list_empty(&comm->callbacks);
}

/* Deep in nested callbacks, a thread runs only those of requests that a callback tests or waits
 * for. The second function is told of these. */
bool am__may_run_callbacks(const am_comm *comm);
void am__hasten_callback(am_request *request);

/* The others must not hold it, nor any other lock. The second leaves them to its caller's caller if
 * this thread is in one of them, so that a callback that posts does not recurse without end. */
void am__run_callbacks(am_comm *comm);
void am__run_callbacks_unless_nested(am_comm *comm);

/* Such a wait could never end. */
am_status am__check_not_in_callback(const am_request *request);

/* Also in one that has interrupted a call on it. */
bool am__is_in_callback_of(const am_comm *comm);

/* At a destroy. The first waits for released calls that other ranks rely on, and closes the
 * requests. The second waits for other threads to return from callbacks. */
void am__await_released(am_comm *comm);
void am__await_callbacks(am_comm *comm);
