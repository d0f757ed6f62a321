/* The chunked broadcast. */
#include "array.h"
#include "handle.h"

static am_status report(const am_progress *progress, void *function)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
        Py_XDECREF(PyObject_CallFunction(function, "nnnnn", progress->elements,
                                         progress->total_elements, progress->chunks,
                                         progress->total_chunks, progress->restored));
    am_status status = PyErr_Occurred() ? AM_ERR_ABORTED : AM_OK;
    PyGILState_Release(state);
    return status;
}

static bool is_row_major(const am_tensor *view)
{
    bool implied = !view->repeated, spelled = true;
    size_t stride = 1;
    for (int d = view->ndim - 1; d >= 0; stride *= view->shape[d--]) {
        implied &= view->strides[d] == 0;
        spelled &= view->shape[d] == 1 || view->strides[d] == (ptrdiff_t)stride;
    }
    return implied || spelled || !stride;
}

static bool plan(am_transfer *transfer, const am_tensor *view, Py_ssize_t budget)
{
    const char *flaw = budget < 0                         ? "the budget is negative"
                       : (Py_ssize_t)transfer->resume < 0 ? "resume is negative"
                       : is_row_major(view)               ? NULL
                                                          : "the array must be contiguous";
    if (flaw) {
        raise_error(AM_ERR_ARGUMENT, flaw);
        return false;
    }
    size_t width = am_dtype_size(view->dtype);
    transfer->data = view->data;
    transfer->dtype = view->dtype;
    transfer->device = view->device;
    transfer->count = am_tensor_bytes(view) / width;
    return succeeded(am_plan_init(transfer->count, width, (size_t)budget, &transfer->plan));
}

/* A transfer of no type fails on every rank, and leaves the communicator usable. */
static void refuse(struct handle *handle)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    WITHOUT_GIL(handle, am_broadcast_chunked(handle->comm,
                                             &(am_transfer){.struct_size = sizeof(am_transfer)}));
    PyErr_Restore(type, error, traceback);
}

/* Whatever it raises, the other ranks' calls have failed too. */
static PyObject *broadcast_chunked(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    am_transfer transfer = {sizeof transfer, .on_progress = report};
    PyObject *data, *options;
    Py_ssize_t budget;
    int verify = 0;
    if (!PyArg_ParseTuple(arguments, "O&OOO", to_handle, &handle, &data, &options,
                          &transfer.context) ||
        !is_open(handle))
        return NULL;
    struct array array = {0};
    am_tensor view;
    bool planned =
        PyArg_ParseTuple(options, "innpd", &transfer.root, &budget, &transfer.resume, &verify,
                         &transfer.timeout) &&
        hold_array(&array, data, am_rank(handle->comm) != transfer.root ? ARRAY_WRITTEN : 0, 0,
                   &view) &&
        plan(&transfer, &view, budget);
    transfer.verify = verify;
    if (!planned)
        refuse(handle);
    bool success = planned && WITHOUT_GIL(handle, am_broadcast_chunked(handle->comm, &transfer));
    release_array(&array);
    return none_if(success);
}

PyMethodDef transfer_functions[] = {
    {"broadcast_chunked", broadcast_chunked, METH_VARARGS, NULL},
    {0},
};
