/* Running, posting and cancelling calls, and probing for messages. */
#include "description.h"
#include "handle.h"

#define CAPSULE "allmesh.request"

struct posted {
    struct description description;
    PyObject *comm; /* its capsule */
    struct handle *handle;
    am_request *request; /* NULL once it has finished */
};

static bool read_call(PyObject *arguments, struct posted *call)
{
    const char *kind;
    PyObject *in, *out, *fields;
    return PyArg_ParseTuple(arguments, "OsOOO!", &call->comm, &kind, &in, &out, &PyDict_Type,
                            &fields) &&
           to_handle(call->comm, &call->handle) && is_open(call->handle) &&
           describe(&call->description, call->handle->comm, kind, in, out, fields);
}

/* A ragged call that lacked room has still learnt the counts, for its exception to tell. */
static void report_counts(const struct description *description)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *counts = result_of(description);
    if (counts)
        PyObject_SetAttrString(error, "counts", counts);
    Py_XDECREF(counts);
    PyErr_Restore(type, error, traceback);
}

static PyObject *complete(struct description *description, bool success, am_status status)
{
    PyObject *findings = success && write_back(&description->out) ? result_of(description) : NULL;
    if (status == AM_ERR_CAPACITY)
        report_counts(description);
    release_description(description);
    return findings;
}

static PyObject *run(UNUSED PyObject *module, PyObject *arguments)
{
    struct posted call = {0};
    am_status status = AM_OK;
    bool success =
        read_call(arguments, &call) &&
        WITHOUT_GIL(call.handle, status = am_run(call.handle->comm, &call.description.call));
    return complete(&call.description, success, status);
}

static void free_posted(struct posted *call)
{
    /* Only after closing, or if a signal's exception came between posting and keeping it. */
    bool finished = !call->request || !call->handle->comm;
    if (!finished && call->handle->closed && am_cancel(call->request) == AM_OK)
        am_test(call->request, &finished);
    if (!finished) {
        am_comm_abort(call->handle->comm, "it was interrupted");
        am_wait(call->request);
    }
    release_description(&call->description);
    Py_DECREF(call->comm);
    PyMem_Free(call);
}

static void free_capsule(PyObject *capsule)
{
    free_posted(PyCapsule_GetPointer(capsule, CAPSULE));
}

static PyObject *post(UNUSED PyObject *module, PyObject *arguments)
{
    struct posted *call = PyMem_Calloc(1, sizeof *call);
    if (!call)
        return PyErr_NoMemory();
    PyObject *capsule =
        read_call(arguments, call) ? PyCapsule_New(call, CAPSULE, free_capsule) : NULL;
    if (!capsule) {
        release_description(&call->description);
        PyMem_Free(call);
        return NULL;
    }
    Py_INCREF(call->comm);
    if (!WITHOUT_GIL(call->handle,
                     am_post(call->handle->comm, &call->description.call, &call->request)))
        Py_CLEAR(capsule);
    return capsule;
}

/* Gives NotImplemented if the time runs out. One thread at a time, which keeps the result. */
static PyObject *wait_for(UNUSED PyObject *module, PyObject *arguments)
{
    PyObject *capsule;
    double seconds;
    struct posted *call = PyArg_ParseTuple(arguments, "Od", &capsule, &seconds)
                              ? PyCapsule_GetPointer(capsule, CAPSULE)
                              : NULL;
    if (!call)
        return NULL;
    if (!call->request) {
        raise_error(AM_ERR_ABORTED, "the wait for this call was interrupted");
        return NULL;
    }
    am_status status = AM_OK;
    bool finished = false;
    bool success = WITHOUT_GIL(
        call->handle, status = seconds == 0 ? am_test(call->request, &finished)
                                            : am_wait_for(call->request, seconds, &finished));
    if (!finished)
        return success ? Py_NewRef(Py_NotImplemented) : NULL;
    call->request = NULL;
    return complete(&call->description, success, status);
}

/* By the thread that may wait for it. */
static PyObject *cancel(UNUSED PyObject *module, PyObject *capsule)
{
    struct posted *call = PyCapsule_GetPointer(capsule, CAPSULE);
    return none_if(call && (!call->request || WITHOUT_GIL(call->handle, am_cancel(call->request))));
}

/* None, or the sender, the tag, the count, the type's name, the bytes, the width, and what was
 * claimed. */
static PyObject *probe(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    int peer, tag, waits, claims;
    if (!PyArg_ParseTuple(arguments, "O&iipp", to_handle, &handle, &peer, &tag, &waits, &claims))
        return NULL;
    bool found = true;
    am_envelope envelope = {0};
    am_message *message = NULL, **claim = claims ? &message : NULL;
    if (!WITHOUT_GIL(handle, waits
                                 ? am_probe(handle->comm, peer, tag, &envelope, claim)
                                 : am_try_probe(handle->comm, peer, tag, &found, &envelope, claim)))
        return NULL;
    if (!found)
        Py_RETURN_NONE;
    size_t blocks = envelope.count ? envelope.count / am_dtype_block(envelope.dtype) : 0;
    return Py_BuildValue(
        "iinsnnN", envelope.peer, envelope.tag, envelope.count, am_dtype_name(envelope.dtype),
        blocks * am_dtype_size(envelope.dtype), am_dtype_size(envelope.dtype),
        message ? PyCapsule_New(message, MESSAGE_CAPSULE, NULL) : Py_NewRef(Py_None));
}

PyMethodDef call_functions[] = {
    {"cancel", cancel, METH_O, NULL},       {"probe", probe, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},       {"post", post, METH_VARARGS, NULL},
    {"wait", wait_for, METH_VARARGS, NULL}, {0},
};
