#include "description.h"

enum { COUNTS, CONCAT_COUNTS, SEND_COUNTS, RECV_COUNTS, TABLES };

static size_t *table(struct description *description, int which)
{
    size_t ranks = (size_t)description->ranks;
    if (!description->numbers)
        description->numbers = PyMem_Calloc(TABLES * ranks, sizeof(size_t));
    if (!description->numbers)
        PyErr_NoMemory();
    return description->numbers ? description->numbers + (size_t)which * ranks : NULL;
}

static bool read_table(struct description *description, int which, PyObject *value,
                       const char *name, const size_t **field)
{
    size_t *numbers = table(description, which);
    *field = numbers;
    return numbers && read_sizes(value, numbers, description->ranks, name);
}

static bool read_text(PyObject *value, PyObject **keeper, const char **text)
{
    Py_XDECREF(*keeper);
    *keeper = PyUnicode_AsEncodedString(value, "utf-8", "replace");
    *text = *keeper ? PyBytes_AsString(*keeper) : NULL;
    return *keeper;
}

static bool refuse_value(const char *name, PyObject *value)
{
    PyErr_Clear();
    PyErr_Format(PyExc_ValueError, "%s cannot be %R", name, value);
    return false;
}

static bool read_word(PyObject *value, const char *name, const char **word)
{
    return PyArg_Parse(value, "s", word) || refuse_value(name, value);
}

static bool read_flag(PyObject *value, bool *flag)
{
    return (*flag = PyObject_IsTrue(value) > 0) || !PyErr_Occurred();
}

static bool take_message(PyObject *capsule, am_message **message)
{
    if (!PyCapsule_IsValid(capsule, MESSAGE_CAPSULE)) {
        PyErr_SetString(PyExc_ValueError, "the message has been received already");
        return false;
    }
    *message = PyCapsule_GetPointer(capsule, MESSAGE_CAPSULE);
    return PyCapsule_SetName(capsule, NULL) == 0;
}

static bool read_field(struct description *description, const char *name, PyObject *value)
{
    am_call *call = &description->call;
    const char *word;
    const struct {
        const char *name, *format;
        void *field;
    } numbers[] = {{"root", "i", &call->root},
                   {"peer", "i", &call->peer},
                   {"tag", "i", &call->tag},
                   {"dim", "i", &call->dim},
                   {"concat_dim", "i", &call->concat_dim},
                   {"parts", "i", &description->parts.total},
                   {"first_part", "i", &description->first_part},
                   {"factor", "d", &call->factor},
                   {"timeout", "d", &call->timeout}};
    if (!strcmp(name, "parts"))
        call->parts = &description->parts;
    description->has_first_part |= !strcmp(name, "first_part");
    if (!strcmp(name, "op"))
        return read_word(value, name, &word) && succeeded(am_op_parse(word, &call->op));
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (!strcmp(name, numbers[i].name))
            return PyArg_Parse(value, numbers[i].format, numbers[i].field) ||
                   refuse_value(name, value);
    if (!strcmp(name, "dtype"))
        return read_word(value, name, &word) &&
               succeeded(am_dtype_parse(word, &description->dtype));
    if (!strcmp(name, "out_dtype"))
        return read_word(value, name, &word) && succeeded(am_dtype_parse(word, &call->out_dtype));
    if (!strcmp(name, "label"))
        return read_text(value, &description->label, &call->label);
    if (!strcmp(name, "_refusal"))
        return read_text(value, &description->refusal, &call->refusal);
    if (!strcmp(name, "ragged"))
        return read_flag(value, &call->ragged);
    if (!strcmp(name, "up_to"))
        return read_flag(value, &call->up_to);
    if (!strcmp(name, "stack"))
        return read_flag(value, &description->stacks);
    if (!strcmp(name, "_message"))
        return take_message(value, &call->message);
    if (!strcmp(name, "counts"))
        return read_table(description, COUNTS, value, name, &call->split.counts);
    if (!strcmp(name, "concat_counts"))
        return read_table(description, CONCAT_COUNTS, value, name, &call->concat_split.counts);
    if (!strcmp(name, "send_counts"))
        return read_table(description, SEND_COUNTS, value, name, &call->send_counts);
    PyErr_Format(PyExc_TypeError, "there is no option \"%s\"", name);
    return false;
}

static bool is_left_out(const char *name, PyObject *value)
{
    return value == Py_None && strcmp(name, "peer") != 0 && strcmp(name, "root") != 0 &&
           strcmp(name, "send_counts") != 0;
}

/* The library would ignore these where they do not apply. */
static bool check_reduction_options(const struct description *description)
{
    const am_call *call = &description->call;
    am_kind kind = call->kind;
    bool reduces = kind == AM_ALL_REDUCE || kind == AM_REDUCE || kind == AM_REDUCE_SCATTER ||
                   kind == AM_SCAN || kind == AM_EXCLUSIVE_SCAN;
    if (!reduces && (call->parts || call->out_dtype))
        PyErr_Format(PyExc_TypeError, "%s takes no %s", am_kind_name(kind),
                     call->parts ? "parts" : "out_dtype");
    else if (description->has_first_part && !call->parts)
        PyErr_SetString(PyExc_TypeError, "first_part needs parts, the number of them in all");
    else
        return true;
    return false;
}

static bool read_fields(struct description *description, PyObject *fields)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(fields, &at, &key, &value);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name || (!is_left_out(name, value) && !read_field(description, name, value)))
            return false;
    }
    if (!check_reduction_options(description))
        return false;
    am_call *call = &description->call;
    if (call->ragged || call->kind == AM_EXCHANGE)
        return (call->recv_counts = table(description, RECV_COUNTS));
    return true;
}

/* As everywhere in Python, dimensions also count from the end. */
static void count_from_start(int *dim, int ndim)
{
    *dim += *dim < 0 && *dim >= -ndim ? ndim : 0;
}

/* Gives a rank's own piece the dimension along which all pieces are stacked. */
static bool stack(struct description *description, bool has_in, bool has_out)
{
    am_call *call = &description->call;
    bool gathers = call->kind == AM_ALL_GATHER || call->kind == AM_GATHER;
    if (!gathers && call->kind != AM_SCATTER && call->kind != AM_REDUCE_SCATTER)
        return true;
    am_tensor *piece = gathers ? &call->in : &call->out;
    const am_tensor *whole = gathers ? &call->out : &call->in;
    bool looks_stacked = has_in && has_out && whole->ndim == piece->ndim + 1;
    if (looks_stacked && !description->stacks &&
        (call->kind == AM_GATHER || call->kind == AM_SCATTER)) {
        PyErr_SetString(PyExc_ValueError, "the root's array has one more dimension than a rank's "
                                          "piece; for that, all ranks must pass stack=True");
        return false;
    }
    if (!looks_stacked && !description->stacks)
        return true;
    count_from_start(&call->dim, piece->ndim + 1);
    if (call->dim >= 0 && call->dim <= piece->ndim)
        return insert_dimension(piece, call->dim);
    PyErr_Format(PyExc_ValueError, "dim cannot be %d", call->dim);
    return false;
}

/* The input is a stack of this rank's parts, and becomes the form of one of them. */
static bool take_parts(struct description *description)
{
    am_call *call = &description->call;
    am_tensor stack = call->in;
    am_range *held = &description->parts.held;
    if (!stack.ndim || description->first_part < 0) {
        PyErr_SetString(PyExc_ValueError, stack.ndim
                                              ? "first_part is negative"
                                              : "the parts must be stacked along dimension 0");
        return false;
    }
    *held = (am_range){(size_t)description->first_part, stack.shape[0]};
    if (!description->has_first_part && description->parts.total > 0) {
        am_split_range(NULL, (size_t)description->parts.total, description->ranks,
                       description->rank, held);
        held->length = stack.shape[0];
    }
    size_t count = held->length <= AM_MAX_PARTS ? held->length : 0; /* or the call refuses them */
    description->parts.data = description->part_data = PyMem_Calloc(count, sizeof(void *));
    description->parts.factors = description->part_factors = PyMem_Calloc(count, sizeof(double));
    if (!description->part_data || !description->part_factors)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        if (!succeeded(am_tensor_slice(&stack, 0, (am_range){i, 1}, &call->in)))
            return false;
        description->part_data[i] = call->in.data;
        description->part_factors[i] = call->factor;
    }
    am_tensor *part = &call->in;
    part->ndim--;
    memmove(part->shape, part->shape + 1, (size_t)part->ndim * sizeof *part->shape);
    memmove(part->strides, part->strides + 1, (size_t)part->ndim * sizeof *part->strides);
    part->repeated = count > 0 && part->ndim > 0; /* a slice has all of its strides, even of 0 */
    for (int d = 0; d < part->ndim; d++)
        part->repeated &= part->strides[d] == 0;
    return true;
}

static bool read_arrays(struct description *description, PyObject *in, PyObject *out)
{
    am_call *call = &description->call;
    am_dtype dtype = description->dtype;
    bool has_in = in != Py_None, has_out = out != Py_None;
    if (call->refusal)
        return true;
    if (!has_in && !has_out && call->kind != AM_BARRIER)
        return refuse_value("the array", Py_None);
    if (in == out && (call->parts || call->out_dtype)) {
        PyErr_Format(PyExc_ValueError, "a call with %s needs an out",
                     call->parts ? "parts" : "out_dtype");
        return false;
    }
    if (has_out && !hold_array(&description->out, out, ARRAY_WRITTEN | ARRAY_MAY_BE_COPIED,
                               call->out_dtype ? call->out_dtype : dtype, &call->out))
        return false;
    if (in == out)
        call->in = call->out;
    else if (has_in && !hold_array(&description->in, in, ARRAY_MAY_BE_COPIED, dtype, &call->in))
        return false;
    if ((call->parts && !take_parts(description)) || !stack(description, has_in, has_out))
        return false;
    int ndim = has_in ? call->in.ndim : call->out.ndim;
    count_from_start(&call->dim, ndim);
    count_from_start(&call->concat_dim, ndim);
    if ((call->op == AM_ARG_MIN || call->op == AM_ARG_MAX) &&
        (description->in.halves || description->out.halves)) { /* they are as wide as AM_INDEXED */
        PyErr_Format(PyExc_TypeError, "%s is not defined on complex numbers", am_op_name(call->op));
        return false;
    }
    bool is_linear = call->op == AM_SUM || call->op == AM_MEAN || call->op == AM_SCALED_SUM;
    return !is_linear || (call->kind == AM_REDUCE_SCATTER && call->dim >= ndim) ||
           (split_complex(in == out ? &description->out : &description->in, &call->in) &&
            split_complex(&description->out, &call->out));
}

static bool refuse_with_exception(struct description *description)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *text = PyObject_Str(value ? value : type);
    bool told = text && read_text(text, &description->refusal, &description->call.refusal);
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return told;
}

bool describe(struct description *description, const am_comm *comm, const char *kind, PyObject *in,
              PyObject *out, PyObject *fields)
{
    *description = (struct description){
        .call = {sizeof(am_call), AM_ALL_REDUCE, .envelope = &description->envelope},
        .rank = am_rank(comm),
        .ranks = am_size(comm)};
    while (description->call.kind <= AM_EXCLUSIVE_SCAN &&
           strcmp(am_kind_name(description->call.kind), kind) != 0)
        description->call.kind++;
    return (read_fields(description, fields) && read_arrays(description, in, out)) ||
           refuse_with_exception(description);
}

void release_description(struct description *description)
{
    release_array(&description->in);
    release_array(&description->out);
    Py_CLEAR(description->label);
    Py_CLEAR(description->refusal);
    PyMem_Free(description->numbers);
    PyMem_Free(description->part_data);
    PyMem_Free(description->part_factors);
    description->numbers = NULL;
    description->part_data = NULL;
    description->part_factors = NULL;
}

PyObject *result_of(const struct description *description)
{
    const am_call *call = &description->call;
    if (call->recv_counts)
        return list_of((size_t)description->ranks, size_at, call->recv_counts);
    const am_envelope *envelope = &description->envelope;
    return call->kind == AM_RECV
               ? Py_BuildValue("iin", envelope->peer, envelope->tag, envelope->count)
               : Py_NewRef(Py_None);
}
