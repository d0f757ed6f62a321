#include "handle.h"

#define CAPSULE "allmesh.communicator"

/* Tells Python's threads from the library's own, which have no signals to handle. */
static _Thread_local int visits;

int to_handle(PyObject *capsule, struct handle **handle)
{
    *handle = PyCapsule_GetPointer(capsule, CAPSULE);
    return *handle != NULL;
}

void destroy_if_unused(struct handle *handle)
{
    am_comm *comm = handle->comm;
    if (!handle->closed || handle->users || handle->allocations || !comm)
        return;
    handle->comm = NULL;
    PyThreadState *thread = PyEval_SaveThread(); /* a trace's file may wait for other ranks */
    am_comm_destroy(comm);
    PyEval_RestoreThread(thread);
}

void close_handle(struct handle *handle)
{
    if (handle->users && !handle->closed)
        am_comm_abort(handle->comm, "it closed its communicator during a call");
    handle->closed = true;
    destroy_if_unused(handle);
}

static void free_capsule(PyObject *capsule)
{
    struct handle *handle = PyCapsule_GetPointer(capsule, CAPSULE);
    close_handle(handle);
    PyMem_Free(handle);
}

PyObject *wrap_comm(am_comm *comm)
{
    if (!comm)
        return Py_NewRef(Py_None);
    struct handle *handle = PyMem_Calloc(1, sizeof *handle);
    PyObject *capsule = handle ? PyCapsule_New(handle, CAPSULE, free_capsule) : PyErr_NoMemory();
    if (!handle || !capsule) {
        PyMem_Free(handle);
        am_comm_destroy(comm);
        return NULL;
    }
    handle->comm = comm;
    return Py_BuildValue("Nii", capsule, am_rank(comm), am_size(comm));
}

bool is_open(const struct handle *handle)
{
    if (handle->closed)
        raise_error(AM_ERR_CLOSED, "the communicator is closed");
    return !handle->closed;
}

bool release_gil(struct section *section, struct handle *handle)
{
    if (handle && !is_open(handle))
        return false;
    if (handle)
        handle->users++;
    visits++;
    *section = (struct section){handle, PyEval_SaveThread()};
    return true;
}

bool acquire_gil(struct section *section, am_status status)
{
    PyEval_RestoreThread(section->thread);
    visits--;
    bool success = !PyErr_Occurred() && succeeded(status);
    if (section->handle) {
        section->handle->users--;
        destroy_if_unused(section->handle);
    }
    return success;
}

bool handle_signals(void *unused)
{
    (void)unused;
    if (!visits)
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return raised;
}
