/* allmesh._core: the C library for Python. The typed classes of the package are built on it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "allmesh.h"

#define UNUSED __attribute__((unused))

/* Whether the status is good; if not, raises it with this thread's message. */
bool succeeded(am_status status);
void raise_error(am_status status, const char *message);

PyObject *none_if(bool success);

/* The library may have cut a user's text in the middle of a character. */
PyObject *to_text(const char *text);

/* A list of what `make` gives for each index. */
PyObject *list_of(size_t count, PyObject *(*make)(const void *subject, size_t index),
                  const void *subject);
PyObject *int_at(const void *ints, size_t index);
PyObject *size_at(const void *sizes, size_t index);

/* Exactly `count` numbers. `name` is for the message. */
bool read_sizes(PyObject *numbers, size_t *sizes, int count, const char *name);

extern PyMethodDef comm_functions[], call_functions[], mesh_functions[], transfer_functions[],
    trace_functions[], memory_functions[], exact_functions[];
