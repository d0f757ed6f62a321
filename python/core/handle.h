/* Communicators' lifetimes, and releasing the GIL around calls of the library. */
#pragma once

#include "core.h"

/* A communicator, which lasts until it is closed, no thread uses it, and none of its memory is
 * left. The GIL guards this. */
struct handle {
    am_comm *comm;
    int users;
    size_t allocations;
    bool closed;
};

/* For "O&": a capsule's handle. */
int to_handle(PyObject *capsule, struct handle **handle);

/* A section of code that calls the library without the GIL. `handle` may be NULL. */
struct section {
    struct handle *handle;
    PyThreadState *thread;
};

/* False, with an exception, if the handle is closed. */
bool release_gil(struct section *section, struct handle *handle);
/* False, with an exception, if the status is bad or Python code that was called back has raised. */
bool acquire_gil(struct section *section, am_status status);

#define WITHOUT_GIL(handle, call)                                       \
    __extension__({                                                     \
        struct section section_;                                        \
        release_gil(&section_, handle) && acquire_gil(&section_, call); \
    })

/* (capsule, rank, size), or None for NULL. Takes over the communicator, on failure too. */
PyObject *wrap_comm(am_comm *comm);
void close_handle(struct handle *handle);
void destroy_if_unused(struct handle *handle);
bool is_open(const struct handle *handle); /* raises if it is not */

/* Runs Python's signal handlers, and tells whether one has raised. */
am_interrupted_function handle_signals;
