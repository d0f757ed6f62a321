/* Exact sums and dot products. */
#include "array.h"
#include "handle.h"

/* Tells the other ranks of the exception that has been raised, and keeps it. */
static void refuse(struct handle *handle, am_exact_call *call)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *text = PyObject_Str(error);
    const char *why = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    call->refusal = why ? why : "an argument is bad";
    WITHOUT_GIL(handle, am_exact_run(handle->comm, call));
    Py_XDECREF(text);
    PyErr_Restore(type, error, traceback);
}

/* Of one array, or the products of two. Whatever it raises, the other ranks' calls fail too. */
static PyObject *exact_sum(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    PyObject *options, *first, *second = NULL;
    if (!PyArg_ParseTuple(arguments, "O&OO|O", to_handle, &handle, &options, &first, &second) ||
        !is_open(handle))
        return NULL;
    am_exact_call call = {.struct_size = sizeof call};
    struct array arrays[2] = {0};
    union {
        float f32;
        double f64;
    } result = {0};
    bool success = PyArg_ParseTuple(options, "dz", &call.timeout, &call.label) &&
                   hold_array(&arrays[0], first, ARRAY_MAY_BE_COPIED, 0, &call.in) &&
                   (!second || hold_array(&arrays[1], second, ARRAY_MAY_BE_COPIED, 0, &call.times));
    call.out = am_vector(&result, 1, call.in.dtype);
    if (success)
        success = WITHOUT_GIL(handle, am_exact_run(handle->comm, &call));
    else
        refuse(handle, &call);
    release_array(&arrays[0]);
    release_array(&arrays[1]);
    return success ? PyFloat_FromDouble(call.in.dtype == AM_F32 ? result.f32 : result.f64) : NULL;
}

PyMethodDef exact_functions[] = {
    {"exact_sum", exact_sum, METH_VARARGS, NULL},
    {0},
};
