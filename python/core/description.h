/* A general call, as read from Python's arguments. */
#pragma once

#include "array.h"

/* Holds all that `call` points to. */
struct description {
    am_call call;
    am_envelope envelope;
    am_dtype dtype;
    am_parts parts;
    int first_part;
    bool has_first_part;
    const void **part_data;
    double *part_factors;
    bool stacks;
    int rank, ranks;
    struct array in, out;
    size_t *numbers;
    PyObject *label, *refusal;
};

#define MESSAGE_CAPSULE "allmesh.message" /* of a claimed message, until it is received */

/* `fields` is a dict. Bad arguments become the call's refusal, so that every rank hears of them;
 * false means that no call can be made. Release the description either way. */
bool describe(struct description *description, const am_comm *comm, const char *kind, PyObject *in,
              PyObject *out, PyObject *fields);
void release_description(struct description *description);

/* What a call has learnt: a receive's (sender, tag, count), a ragged call's counts, or None. */
PyObject *result_of(const struct description *description);
