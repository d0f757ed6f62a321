/* Runs an operation that has no kernel: a program's own, arg-min or arg-max. Its function gets
 * aligned arrays that do not overlap, wherever the values lie. */
#pragma once

#include "allmesh/call.h"

struct am__combiner {
    const am_operation *operation;
    bool failed; /* with the error of the thread that met it; nothing more is combined */
};

/* Combines two nodes, left and right, or copies one. `out` may be one of them. */
void am__combine(struct am__combiner *combiner, size_t width, const void *const *nodes,
                 int node_count, void *out, size_t count);

/* For AM_ARG_MIN and AM_ARG_MAX; in arg_extreme.c. */
const am_operation *am__arg_operation(am_op op);
