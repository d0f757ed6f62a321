/* Making communicators, and asking them. */
#include "handle.h"

struct gatherer {
    PyObject *function;
    int size;
};

static void copy_gathered(PyObject *all_bytes, char *out, size_t bytes, int size)
{
    bool sound = PySequence_Size(all_bytes) == size;
    for (int rank = 0; rank < size && sound; rank++) {
        PyObject *own_bytes = PySequence_GetItem(all_bytes, rank);
        sound = own_bytes && PyBytes_Check(own_bytes) && (size_t)PyBytes_Size(own_bytes) == bytes;
        if (sound)
            memcpy(out + (size_t)rank * bytes, PyBytes_AsString(own_bytes), bytes);
        Py_XDECREF(own_bytes);
    }
    if (!sound)
        PyErr_SetString(PyExc_ValueError, "all_gather must return each rank's bytes, in order");
}

static int gather_in_python(const void *in, void *out, size_t bytes, void *context)
{
    const struct gatherer *gatherer = context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *all_bytes = PyObject_CallFunction(gatherer->function, "y#", in, (Py_ssize_t)bytes);
    if (all_bytes)
        copy_gathered(all_bytes, out, bytes, gatherer->size);
    Py_XDECREF(all_bytes);
    int failed = PyErr_Occurred() != NULL;
    PyGILState_Release(state);
    return failed;
}

/* Any Python thread may come at any time, and that takes the progress thread's locking. */
static const am_options defaults = {sizeof defaults, .progress_thread = true,
                                    .interrupted = handle_signals};

static PyObject *join(UNUSED PyObject *module, PyObject *arguments)
{
    am_options options = defaults;
    struct gatherer gatherer;
    am_comm *comm = NULL;
    int encrypts;
    if (!PyArg_ParseTuple(arguments, "iizzzdOp", &options.rank, &options.size, &options.address,
                          &options.secret, &options.link, &options.timeout, &gatherer.function,
                          &encrypts))
        return NULL;
    options.encrypt = encrypts;
    gatherer.size = options.size;
    options.all_gather = gatherer.function == Py_None ? NULL : gather_in_python;
    options.context = &gatherer;
    if (WITHOUT_GIL(NULL, am_comm_init(&options, &comm)))
        return wrap_comm(comm);
    am_comm_destroy(comm);
    return NULL;
}

static PyObject *wrap_at(const void *comms, size_t index)
{
    return wrap_comm(((am_comm *const *)comms)[index]);
}

static PyObject *threads(UNUSED PyObject *module, PyObject *arguments)
{
    am_options options = defaults;
    am_comm *comms[AM_MAX_RANKS];
    int size;
    if (!PyArg_ParseTuple(arguments, "id", &size, &options.timeout) ||
        !succeeded(am_comm_init_threads(size, &options, comms)))
        return NULL;
    return list_of((size_t)size, wrap_at, comms);
}

static PyObject *split(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    am_comm *group = NULL;
    int color, key;
    if (PyArg_ParseTuple(arguments, "O&ii", to_handle, &handle, &color, &key) &&
        WITHOUT_GIL(handle, am_comm_split(handle->comm, color, key, &group)))
        return wrap_comm(group);
    am_comm_destroy(group);
    return NULL;
}

static PyObject *shrink(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    am_comm *shrunk = NULL;
    int former_ranks[AM_MAX_RANKS];
    double timeout;
    if (!PyArg_ParseTuple(arguments, "O&d", to_handle, &handle, &timeout) ||
        !WITHOUT_GIL(handle, am_comm_shrink(handle->comm, timeout, &shrunk, former_ranks))) {
        am_comm_destroy(shrunk);
        return NULL;
    }
    PyObject *former = list_of((size_t)am_size(shrunk), int_at, former_ranks);
    return Py_BuildValue("NN", wrap_comm(shrunk), former);
}

static PyObject *bind(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    am_device device = {AM_DEVICE_CUDA, 0};
    if (!PyArg_ParseTuple(arguments, "O&i", to_handle, &handle, &device.index) ||
        !WITHOUT_GIL(handle, am_comm_bind(handle->comm, device)))
        return NULL;
    return PyUnicode_FromString(am_comm_backend(handle->comm));
}

static PyObject *close_comm(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    if (!to_handle(capsule, &handle))
        return NULL;
    close_handle(handle);
    Py_RETURN_NONE;
}

static PyObject *abort_comm(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    const char *reason;
    if (!PyArg_ParseTuple(arguments, "O&y", to_handle, &handle, &reason))
        return NULL;
    am_comm_abort(handle->comm, reason);
    Py_RETURN_NONE;
}

static PyObject *check(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    return none_if(to_handle(capsule, &handle) && WITHOUT_GIL(handle, am_comm_check(handle->comm)));
}

static PyObject *failed_ranks(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    int ranks[AM_MAX_RANKS];
    if (!to_handle(capsule, &handle) || !is_open(handle))
        return NULL;
    return list_of((size_t)am_comm_failed_ranks(handle->comm, ranks, AM_MAX_RANKS), int_at, ranks);
}

static PyObject *last_stats(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    am_stats stats = {.struct_size = sizeof stats};
    if (!to_handle(capsule, &handle) || !WITHOUT_GIL(handle, am_last_stats(handle->comm, &stats)))
        return NULL;
    return Py_BuildValue("sssKinnnN", stats.name, stats.algorithm, stats.link, stats.number,
                         stats.participants, stats.steps, stats.bytes_sent, stats.bytes_received,
                         PyBool_FromLong(stats.zero_copy));
}

PyMethodDef comm_functions[] = {
    {"join", join, METH_VARARGS, NULL},
    {"threads", threads, METH_VARARGS, NULL},
    {"split", split, METH_VARARGS, NULL},
    {"shrink", shrink, METH_VARARGS, NULL},
    {"close", close_comm, METH_O, NULL},
    {"abort", abort_comm, METH_VARARGS, NULL},
    {"check", check, METH_O, NULL},
    {"failed_ranks", failed_ranks, METH_O, NULL},
    {"bind", bind, METH_VARARGS, NULL},
    {"last_stats", last_stats, METH_O, NULL},
    {0},
};
