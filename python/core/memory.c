/* Memory from am_alloc, as an object with the buffer protocol. */
#include "handle.h"

struct allocation {
    PyObject_HEAD PyObject *comm; /* its capsule */
    struct handle *handle;
    void *memory;
    Py_ssize_t bytes;
    struct allocation *next, **place;
};

static struct allocation *allocations;
static PyObject *allocation_type;

/* Python need not free its objects at exit, and a rank that keeps its communicator is taken for
 * dead. This runs when no Python code can touch the memory any more. */
static void destroy_at_exit(void)
{
    for (struct allocation *each = allocations; each; each = each->next) {
        if (each->handle->closed && !each->handle->users) {
            am_comm_destroy(each->handle->comm);
            each->handle->comm = NULL;
        }
    }
}

static int get_buffer(PyObject *self, Py_buffer *buffer, int flags)
{
    struct allocation *allocation = (struct allocation *)self;
    return PyBuffer_FillInfo(buffer, self, allocation->memory, allocation->bytes, false, flags);
}

static void free_allocation(PyObject *self)
{
    struct allocation *allocation = (struct allocation *)self;
    *allocation->place = allocation->next;
    if (allocation->next)
        allocation->next->place = allocation->place;
    am_free(allocation->handle->comm, allocation->memory);
    allocation->handle->allocations--;
    destroy_if_unused(allocation->handle);
    Py_DECREF(allocation->comm);
    PyObject_Free(self);
    Py_DECREF(allocation_type);
}

static bool make_type(void)
{
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, get_buffer}, {Py_tp_dealloc, free_allocation}, {0}};
    static PyType_Spec spec = {"allmesh.Allocation", sizeof(struct allocation), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    if (!allocation_type && (allocation_type = PyType_FromSpec(&spec)))
        Py_AtExit(destroy_at_exit);
    return allocation_type;
}

static PyObject *alloc(UNUSED PyObject *module, PyObject *arguments)
{
    PyObject *comm;
    struct handle *handle;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "On", &comm, &bytes) || !to_handle(comm, &handle))
        return NULL;
    if (bytes < 0)
        return PyErr_Format(PyExc_ValueError, "the size cannot be %zd", bytes);
    struct allocation *allocation =
        make_type() ? PyObject_New(struct allocation, (PyTypeObject *)allocation_type) : NULL;
    if (!allocation)
        return NULL;
    *allocation = (struct allocation){allocation->ob_base, Py_NewRef(comm), handle, NULL, bytes,
                                      allocations,         &allocations};
    if (allocations)
        allocations->place = &allocation->next;
    allocations = allocation;
    handle->allocations++;
    PyObject *view = WITHOUT_GIL(handle, am_alloc(handle->comm, (size_t)bytes, &allocation->memory))
                         ? PyMemoryView_FromObject((PyObject *)allocation)
                         : NULL;
    Py_DECREF(allocation);
    return view;
}

PyMethodDef memory_functions[] = {
    {"alloc", alloc, METH_VARARGS, NULL},
    {0},
};
