#include "array.h"

#include "allmesh/dlpack.h"

static am_dtype by_width(size_t width, am_dtype of_1, am_dtype of_2, am_dtype of_4, am_dtype of_8)
{
    return width == 1 ? of_1 : width == 2 ? of_2 : width == 4 ? of_4 : width == 8 ? of_8 : 0;
}

/* What is not a number of this machine's byte order can still be moved. */
static am_dtype type_of(const char *format, size_t width)
{
    format += strspn(format, "@=<");
    am_dtype dtype = strlen(format) != 1          ? 0
                     : strchr("bhilqn", *format)  ? by_width(width, AM_I8, AM_I16, AM_I32, AM_I64)
                     : strchr("BHILQNc", *format) ? by_width(width, AM_U8, AM_U16, AM_U32, AM_U64)
                     : strchr("efd", *format)     ? by_width(width, 0, AM_F16, AM_F32, AM_F64)
                     : *format == '?'             ? AM_BOOL
                                                  : 0;
    return dtype ? dtype : AM_OPAQUE(width);
}

/* Field names stand between colons. */
static bool has_code(const char *format, const char *codes)
{
    bool in_name = false;
    for (; *format && (in_name || !strchr(codes, *format)); format++)
        in_name ^= *format == ':';
    return *format;
}

static bool refuse(const char *reason)
{
    PyErr_SetString(PyExc_ValueError, reason);
    return false;
}

static bool view_buffer(struct array *array, am_tensor *view)
{
    const Py_buffer *buffer = &array->buffer;
    const char *format = buffer->format ? buffer->format : "B";
    if (format[strspn(format, "@=<")] == 'Z')
        array->halves = by_width((size_t)buffer->itemsize / 2, 0, AM_F16, AM_F32, AM_F64);
    if (buffer->ndim > AM_MAX_DIMS)
        return refuse("an array has more than 8 dimensions");
    if (has_code(format, "O") || !buffer->itemsize)
        return refuse("an array holds Python objects, or elements of no size");
    *view = (am_tensor){buffer->buf, type_of(format, (size_t)buffer->itemsize), buffer->ndim,
                        .repeated = buffer->strides && buffer->ndim};
    for (int d = 0; d < view->ndim; d++) {
        Py_ssize_t stride = buffer->strides ? buffer->strides[d] : 0;
        if (stride % buffer->itemsize && buffer->shape[d] > 1)
            return refuse("an array's strides are not whole elements");
        view->shape[d] = (size_t)buffer->shape[d];
        view->strides[d] = stride / buffer->itemsize;
        view->repeated &= view->strides[d] == 0;
    }
    return true;
}

/* DLPack 1.0's DLManagedTensorVersioned, which Debian's header lacks. */
struct versioned_tensor {
    uint32_t major, minor;
    void *context, (*deleter)(void *);
    uint64_t flags;
    DLTensor tensor;
};

enum { DLPACK_READ_ONLY = 1, DLPACK_COPIED = 2 };

/* A stream of None has the producer wait for the default stream, which calls from Python use. */
static PyObject *export_dlpack(PyObject *object)
{
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__"), *capsule = NULL;
    PyObject *none = PyTuple_New(0);
    PyObject *options = Py_BuildValue("{sOs(ii)}", "stream", Py_None, "max_version", 1, 0);
    if (method && none && options && !(capsule = PyObject_Call(method, none, options)) &&
        PyErr_ExceptionMatches(PyExc_TypeError)) { /* as the protocol has older producers answer */
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(method);
    Py_XDECREF(none);
    Py_XDECREF(options);
    return capsule;
}

/* The capsule is left unconsumed, so dropping it tells the producer. */
static bool view_dlpack(struct array *array, PyObject *object, bool *read_only, am_tensor *view)
{
    if (!(array->capsule = export_dlpack(object)))
        return false;
    const DLTensor *tensor;
    if (PyCapsule_IsValid(array->capsule, "dltensor_versioned")) {
        const struct versioned_tensor *managed =
            PyCapsule_GetPointer(array->capsule, "dltensor_versioned");
        if (managed->major != 1)
            return refuse("an array has a version of DLPack other than 1");
        *read_only = managed->flags & (DLPACK_READ_ONLY | DLPACK_COPIED);
        tensor = &managed->tensor;
    } else if (!(tensor = PyCapsule_GetPointer(array->capsule, "dltensor"))) {
        return false;
    }
    if (tensor->dtype.code == kDLComplex)
        array->halves = by_width(tensor->dtype.bits / 16, 0, AM_F16, AM_F32, AM_F64);
    return succeeded(am_tensor_from_dlpack(tensor, view));
}

/* Left as it is, such an array would be opaque, and so match any other of its width. */
static bool copy_if_swapped(struct array *array, PyObject *object, int use)
{
    if (!array->buffer.format || !has_code(array->buffer.format, ">!") ||
        !PyObject_HasAttrString(object, "astype"))
        return true;
    PyObject *dtype = PyObject_GetAttrString(object, "dtype");
    PyObject *native = dtype ? PyObject_CallMethod(dtype, "newbyteorder", "s", "=") : NULL;
    PyObject *copy = native ? PyObject_CallMethod(object, "astype", "(O)", native) : NULL;
    PyBuffer_Release(&array->buffer);
    bool held = copy && PyObject_GetBuffer(copy, &array->buffer, PyBUF_RECORDS_RO) == 0;
    if (use & ARRAY_WRITTEN)
        array->original = Py_NewRef(object);
    Py_XDECREF(dtype);
    Py_XDECREF(native);
    Py_XDECREF(copy);
    return held;
}

static bool view_array(struct array *array, PyObject *object, int use, bool *read_only,
                       am_tensor *view)
{
    bool is_buffer = PyObject_CheckBuffer(object);
    if (is_buffer && PyObject_GetBuffer(object, &array->buffer, PyBUF_RECORDS_RO) == 0) {
        *read_only = array->buffer.readonly;
        return (!(use & ARRAY_MAY_BE_COPIED) || copy_if_swapped(array, object, use)) &&
               view_buffer(array, view);
    }
    /* A buffer has no format for some types, such as bf16. */
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    bool has_dlpack = PyObject_HasAttrString(object, "__dlpack__");
    PyErr_Restore(type, error, traceback);
    if (has_dlpack) {
        PyErr_Clear();
        *read_only = false;
        return view_dlpack(array, object, read_only, view);
    }
    if (!is_buffer)
        PyErr_Format(PyExc_TypeError, "%R is neither a buffer nor a DLPack array", Py_TYPE(object));
    return false;
}

static bool retype(am_tensor *view, am_dtype dtype)
{
    size_t from = am_dtype_size(view->dtype), to = am_dtype_size(dtype);
    view->dtype = dtype;
    if (from == to)
        return true;
    int last = view->ndim - 1;
    bool fits = last >= 0 && !view->repeated && view->shape[last] * from % to == 0;
    bool row_major = true;
    for (int d = 0; d <= last; d++)
        row_major &= view->strides[d] == 0;
    for (int d = 0; fits && !row_major && d <= last; d++) {
        ptrdiff_t bytes = view->strides[d] * (ptrdiff_t)from;
        fits = d < last ? bytes % (ptrdiff_t)to == 0 : view->strides[d] == 1;
        view->strides[d] = d < last ? bytes / (ptrdiff_t)to : 1;
    }
    if (!fits)
        return refuse("dtype needs an array whose rows are contiguous, and hold whole elements");
    view->shape[last] = view->shape[last] * from / to;
    return true;
}

bool hold_array(struct array *array, PyObject *object, int use, am_dtype dtype, am_tensor *view)
{
    bool read_only;
    if (!view_array(array, object, dtype ? use & ARRAY_WRITTEN : use, &read_only, view))
        return false;
    if (use & ARRAY_WRITTEN && read_only)
        return refuse("an array that is to be written is read-only");
    array->halves = dtype ? 0 : array->halves;
    return !dtype || retype(view, dtype);
}

bool write_back(struct array *array)
{
    return !array->original ||
           PyObject_SetItem(array->original, Py_Ellipsis, array->buffer.obj) == 0;
}

void release_array(struct array *array)
{
    PyBuffer_Release(&array->buffer);
    Py_CLEAR(array->capsule);
    Py_CLEAR(array->original);
}

bool insert_dimension(am_tensor *view, int dim)
{
    if (view->ndim == AM_MAX_DIMS)
        return refuse("an array would have more than 8 dimensions");
    for (int d = view->ndim++; d > dim; d--) {
        view->shape[d] = view->shape[d - 1];
        view->strides[d] = view->strides[d - 1];
    }
    view->shape[dim] = 1;
    view->strides[dim] = 0;
    return true;
}

bool split_complex(const struct array *array, am_tensor *view)
{
    if (!array->halves)
        return true;
    int last = view->ndim;
    bool has_strides = view->repeated;
    if (!insert_dimension(view, last))
        return false;
    for (int d = 0; d < last; d++)
        has_strides |= (view->strides[d] *= 2) != 0;
    view->shape[last] = 2;
    view->strides[last] = has_strides;
    view->repeated = false;
    view->dtype = array->halves;
    return true;
}
