/* Views of Python objects' memory, through the buffer protocol or DLPack. */
#pragma once

#include "core.h"

/* Starts out zeroed, and keeps the memory in place until it is released. */
struct array {
    Py_buffer buffer;
    PyObject *capsule;
};

/* With a `dtype` other than 0, the last dimension's bytes are read as that type. */
bool hold_array(struct array *array, PyObject *object, bool writable, am_dtype dtype,
                am_tensor *view);
void release_array(struct array *array);
