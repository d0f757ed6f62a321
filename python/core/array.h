/* Views of Python objects' memory, through the buffer protocol or DLPack. */
#pragma once

#include "core.h"

/* Starts out zeroed, and keeps the memory in place until it is released. */
struct array {
    Py_buffer buffer;
    PyObject *capsule;
    PyObject *original; /* if `buffer` is a copy that is to be written back */
    am_dtype halves;    /* of a complex number, or 0 */
};

enum array_use {
    ARRAY_WRITTEN = 1,
    ARRAY_MAY_BE_COPIED = 2 /* to bring it into this machine's byte order */
};

/* With a `dtype` other than 0, the last dimension's bytes are read as that type. */
bool hold_array(struct array *array, PyObject *object, int use, am_dtype dtype, am_tensor *view);
/* After a call that has succeeded. */
bool write_back(struct array *array);
void release_array(struct array *array);

/* These change a view. The first makes a dimension of length 1, and the second one of 2, for the
 * halves of complex numbers. */
bool insert_dimension(am_tensor *view, int dim);
bool split_complex(const struct array *array, am_tensor *view);
