/* The module, and the conversions that its parts share. */
#include "core.h"

PyObject *to_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

void raise_error(am_status status, const char *message)
{
    PyObject *text = to_text(message);
    PyObject *errors = text ? PyImport_ImportModule("allmesh._errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "make_error", "sO", am_status_name(status), text)
               : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(text);
}

bool succeeded(am_status status)
{
    if (status != AM_OK)
        raise_error(status, am_error(NULL));
    return status == AM_OK;
}

PyObject *none_if(bool success)
{
    return success ? Py_NewRef(Py_None) : NULL;
}

PyObject *list_of(size_t count, PyObject *(*make)(const void *subject, size_t index),
                  const void *subject)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(subject, i);
        if (item)
            PyList_SetItem(list, (Py_ssize_t)i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *int_at(const void *ints, size_t index)
{
    return PyLong_FromLong(((const int *)ints)[index]);
}

PyObject *size_at(const void *sizes, size_t index)
{
    return PyLong_FromSize_t(((const size_t *)sizes)[index]);
}

bool read_sizes(PyObject *numbers, size_t *sizes, int count, const char *name)
{
    Py_ssize_t length = PySequence_Size(numbers);
    if (length >= 0 && length != count)
        PyErr_Format(PyExc_ValueError, "%s has %zd numbers, but needs %d", name, length, count);
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *item = PySequence_GetItem(numbers, i);
        Py_ssize_t number = item ? PyNumber_AsSsize_t(item, PyExc_OverflowError) : 0;
        Py_XDECREF(item);
        if (number < 0 && !PyErr_Occurred())
            PyErr_Format(PyExc_ValueError, "%s holds the negative number %zd", name, number);
        sizes[i] = (size_t)number;
    }
    return !PyErr_Occurred();
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "allmesh._core",
                                     .m_size = -1};
    PyMethodDef *parts[] = {comm_functions,  call_functions,   mesh_functions,  transfer_functions,
                            trace_functions, memory_functions, exact_functions, NULL};
    PyObject *module = PyModule_Create(&definition);
    for (PyMethodDef **part = parts; module && *part; part++)
        if (PyModule_AddFunctions(module, *part) != 0)
            Py_CLEAR(module);
    if (module && PyModule_AddStringConstant(module, "version", am_version()) != 0)
        Py_CLEAR(module);
    if (module && (PyModule_AddIntMacro(module, AM_ANY_TAG) != 0 ||
                   PyModule_AddIntMacro(module, AM_NULL_PEER) != 0))
        Py_CLEAR(module);
    return module;
}
