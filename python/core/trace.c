/* The per-layer trace. A taken one becomes tuples, in the order of the package's fields. */
#include "handle.h"

static PyObject *trace_start(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "O&n", to_handle, &handle, &bytes))
        return NULL;
    if (bytes < 0)
        return PyErr_Format(PyExc_ValueError, "most_bytes is negative");
    return none_if(WITHOUT_GIL(handle, am_trace_start(handle->comm, (size_t)bytes)));
}

static PyObject *trace_stop(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    return none_if(to_handle(capsule, &handle) && WITHOUT_GIL(handle, am_trace_stop(handle->comm)));
}

static int to_count(PyObject *number, uint64_t *count)
{
    PyObject *index = PyNumber_Index(number);
    *count = index ? PyLong_AsUnsignedLongLong(index) : 0;
    Py_XDECREF(index);
    return !PyErr_Occurred();
}

static PyObject *layer_begin(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    const char *name;
    long long index;
    uint64_t items;
    return none_if(PyArg_ParseTuple(arguments, "O&sLO&", to_handle, &handle, &name, &index,
                                    to_count, &items) &&
                   WITHOUT_GIL(handle, am_layer_begin(handle->comm, name, index, items)));
}

static PyObject *layer_end(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    uint64_t items;
    return none_if(PyArg_ParseTuple(arguments, "O&O&", to_handle, &handle, to_count, &items) &&
                   WITHOUT_GIL(handle, am_layer_end(handle->comm, items)));
}

static PyObject *layer_note(UNUSED PyObject *module, PyObject *arguments)
{
    struct handle *handle;
    int kind;
    const char *name;
    long long value;
    return none_if(PyArg_ParseTuple(arguments, "O&isL", to_handle, &handle, &kind, &name, &value) &&
                   WITHOUT_GIL(handle, am_layer_note(handle->comm, kind, name, value)));
}

static PyObject *value_at(const void *values, size_t index)
{
    const am_value *value = (const am_value *)values + index;
    return Py_BuildValue("NL", to_text(value->name), value->value);
}

struct place {
    const am_trace *trace;
    size_t layer;
};

static PyObject *row_at(const void *subject, size_t rank)
{
    const struct place *place = subject;
    const am_trace_layer *layer = am_trace_get_layer(place->trace, place->layer);
    const am_trace_row *row = am_trace_get_row(place->trace, place->layer, (int)rank);
    size_t ranks = (size_t)am_trace_get_summary(place->trace)->ranks;
    return Py_BuildValue("KKKKddNNNN", row->items_in, row->items_out, row->rows_received,
                         row->chunks_received, row->seconds, row->waiting_seconds,
                         list_of(ranks, size_at, layer->rows_sent + rank * ranks),
                         list_of(ranks, size_at, layer->bytes_sent + rank * ranks),
                         list_of(row->counter_count, value_at, row->counters),
                         list_of(row->device_counter_count, value_at, row->device_counters));
}

static PyObject *layer_at(const void *trace, size_t index)
{
    const am_trace_layer *layer = am_trace_get_layer(trace, index);
    size_t ranks = (size_t)am_trace_get_summary(trace)->ranks;
    return Py_BuildValue("NLKKNdNN", to_text(layer->name), layer->index, layer->collectives,
                         layer->exchanges, PyBool_FromLong(layer->remote), layer->imbalance,
                         list_of(layer->shared_count, value_at, layer->shared),
                         list_of(ranks, row_at, &(struct place){trace, index}));
}

static PyObject *trace_take(UNUSED PyObject *module, PyObject *capsule)
{
    struct handle *handle;
    am_trace *trace = NULL;
    PyObject *result = NULL;
    if (to_handle(capsule, &handle) && WITHOUT_GIL(handle, am_trace_take(handle->comm, &trace))) {
        const am_trace_summary *summary = am_trace_get_summary(trace);
        result = Py_BuildValue("KKKKN", summary->dropped_layers, summary->peak_items,
                               summary->rows_exchanged, summary->collectives,
                               list_of(summary->layers, layer_at, trace));
    }
    am_trace_destroy(trace);
    return result;
}

PyMethodDef trace_functions[] = {
    {"trace_start", trace_start, METH_VARARGS, NULL},
    {"trace_stop", trace_stop, METH_O, NULL},
    {"layer_begin", layer_begin, METH_VARARGS, NULL},
    {"layer_end", layer_end, METH_VARARGS, NULL},
    {"layer_note", layer_note, METH_VARARGS, NULL},
    {"trace_take", trace_take, METH_O, NULL},
    {0},
};
