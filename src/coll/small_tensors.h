/* Recognises a small call (small_call.h) in the tensors of an am_call. What this accepts, args.c
 * accepts too, with the same signature. */
#pragma once

#include <math.h>

#include "coll/args.h"
#include "coll/small_call.h"
#include "util/sized.h"

/* The elements of a row-major tensor in host memory; 0 for any other, and for a long one. */
AM__ALWAYS_INLINE size_t am__dense_elements(const am_tensor *tensor, int ndim)
{
    const size_t most = (size_t)AM__LARGEST_INLINE * AM_MAX_RANKS;
    if (tensor->device.kind != AM_DEVICE_CPU || tensor->repeated)
        return 0;
    size_t elements = 1, strides = 0, misfits = 0;
    for (int d = ndim; d--;) {
        size_t length = tensor->shape[d], stride = (size_t)tensor->strides[d];
        strides |= stride;
        misfits |= length == 1 ? 0 : stride ^ elements;
        elements *= length;
        if ((length | elements) > most)
            return 0;
    }
    return strides && misfits ? 0 : elements;
}

/* Whether `whole` is dense, and so many of `piece` along a dimension. */
AM__ALWAYS_INLINE bool am__is_made_of(const am_tensor *whole, const am_tensor *piece, int ndim,
                                      int dim, size_t pieces)
{
    if (whole->dtype != piece->dtype || whole->ndim != ndim)
        return false;
    for (int d = 0; d < ndim; d++)
        if (whole->shape[d] != piece->shape[d] * (d == dim ? pieces : 1))
            return false;
    return am__dense_elements(whole, ndim);
}

/* Whether the call's split cuts a dense tensor into pieces that lie one after another. */
AM__ALWAYS_INLINE bool am__cuts_plainly(const am_call *given, am_kind kind, const size_t *shape,
                                        int ndim)
{
    if ((unsigned)given->dim >= (unsigned)ndim || given->ragged || given->split.granule ||
        given->split.counts || given->split.weights)
        return false;
    if (kind == AM_ALL_TO_ALL)
        return !given->dim && !given->concat_dim;
    for (int d = 0; d < given->dim; d++)
        if (shape[d] != 1)
            return false;
    return true;
}

/* Sets the count, the length and the signature. `ndim` is the piece's. On a rank with one tensor,
 * that is `whole` too. */
AM__ALWAYS_INLINE bool am__read_shapes(struct am__small_call *call, int ranks, const am_call *given,
                                       const am_tensor *piece, const am_tensor *whole, int ndim)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool has_pieces = traits->scatters || traits->gathers;
    size_t pieces = traits->scatters != traits->gathers ? (size_t)ranks : 1;
    int dim = has_pieces ? given->dim : 0;
    call->count = am__dense_elements(piece, ndim);
    if (!call->count || (has_pieces && !am__cuts_plainly(given, call->kind, piece->shape, ndim)) ||
        (whole != piece && !am__is_made_of(whole, piece, ndim, dim, pieces)))
        return false;
    call->length = has_pieces ? piece->shape[dim] : 0;
    if (call->kind == AM_ALL_TO_ALL) {
        if ((uint32_t)call->length % (uint32_t)ranks)
            return false;
        call->length = (uint32_t)call->length / (uint32_t)ranks;
        call->count = (uint32_t)call->count / (uint32_t)ranks;
    }
    call->signature = am__sign_small(call, ranks, dim, ndim, piece->shape);
    return true;
}

/* Whether the fields of the first release can be read in place, and do not fail the call. */
static inline bool am__is_readable(const am_call *given)
{
    size_t first = AM__SIZE_THROUGH(am_call, stats);
    return given && (given->struct_size - first <= sizeof *given - first || !given->struct_size) &&
           !given->refusal && !isnan(given->timeout);
}

static inline const am_parts *am__parts_of(const am_call *readable)
{
    return readable->struct_size >= AM__SIZE_THROUGH(am_call, parts) ? readable->parts : NULL;
}

static inline bool am__has_out_dtype(const am_call *readable)
{
    return readable->struct_size >= AM__SIZE_THROUGH(am_call, out_dtype) && readable->out_dtype;
}

/* `kind` is that of the readable call. */
AM__ALWAYS_INLINE bool am__read_small(struct am__small_call *call, const struct am__link *link,
                                      const am_call *given, am_kind kind)
{
    const struct am__traits *traits = am__traits_of(kind);
    *call = (struct am__small_call){.kind = kind,
                                    .op = traits->reduces ? given->op : 0,
                                    .root = traits->from_root || traits->to_root ? given->root : 0};
    if (kind == AM_BARRIER) {
        call->signature = am__sign_small(call, link->size, 0, 0, NULL);
        return true;
    }
    if ((traits->reduces && am__parts_of(given)) || (kind == AM_REDUCE && am__has_out_dtype(given)))
        return false;
    const am_tensor *in = &given->in, *out = &given->out;
    bool is_root = link->rank == call->root;
    if (traits->from_root && (!is_root || (kind == AM_BROADCAST && !am__is_given(in))))
        in = out;
    else if ((traits->to_root && !is_root) || (kind == AM_BROADCAST && !am__is_given(out)))
        out = in;

    const am_tensor *piece = traits->scatters ? out : in, *whole = traits->scatters ? in : out;
    call->dtype = piece->dtype;
    call->in = in->data;
    call->out = out->data;
    int ndim = piece->ndim;
    /* Vectors get code without loops. */
    bool is_dense = ndim == 1 ? am__read_shapes(call, link->size, given, piece, whole, 1)
                              : (unsigned)ndim <= AM_MAX_DIMS &&
                                    am__read_shapes(call, link->size, given, piece, whole, ndim);
    return is_dense && am__check_small(call, link);
}
