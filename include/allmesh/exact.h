/* Exact sums and dot products of f32 or f64. The result is the true sum of all ranks' terms,
 * rounded once, so its bits do not depend on how the terms are ordered or divided among ranks. */
#ifndef ALLMESH_EXACT_H
#define ALLMESH_EXACT_H

#include "tensor.h"

/* Collective and blocking. `count` is this rank's own, and may be 0. On every rank `out` gets one
 * element of the type. It is written last, and only on success, so it may lie in an input. */
AM_API am_status am_exact_sum(am_comm *comm, const void *in, void *out, size_t count,
                              am_dtype dtype);
AM_API am_status am_exact_dot(am_comm *comm, const void *a, const void *b, void *out, size_t count,
                              am_dtype dtype);

/* The same over buffers in this process, with no communicator. */
AM_API am_status am_exact_sum_local(const void *in, void *out, size_t count, am_dtype dtype);
AM_API am_status am_exact_dot_local(const void *a, const void *b, void *out, size_t count,
                                    am_dtype dtype);

/* The general form, for tensors of any strides on any device. Ranks need not agree on shapes. */
typedef struct am_exact_call {
    size_t struct_size; /* sizeof(am_exact_call) */
    am_tensor in;
    am_tensor times; /* for a dot product, of in's shape and type; left zero for a sum */
    am_tensor out;   /* one element of in's type */
    /* These are as in am_call. */
    double timeout;
    const char *label;
    void *stream;
    const char *refusal;
} am_exact_call;

AM_API am_status am_exact_run(am_comm *comm, const am_exact_call *call);

#endif
