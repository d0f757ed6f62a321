/* The arguments that only some reductions have: parts, an operation without a kernel, or an output
 * of another float type than the input. Scans count among these too. None has an ordinary fast
 * path, and none goes to a device's backend. */
#pragma once

#include "coll/args.h"

static inline am_dtype am__result_type(const am_call *call, bool has_out)
{
    return has_out ? call->out.dtype : call->out_dtype ? call->out_dtype : call->in.dtype;
}

static inline bool am__is_extended_reduction(const am_call *call, int rank)
{
    const struct am__traits *traits = am__traits_of(call->kind);
    bool has_out = !traits->to_root || rank == call->root;
    return traits->reduces && (traits->scans || call->parts || am__is_combined(call->op) ||
                               am__converts(call->in.dtype, am__result_type(call, has_out)));
}

/* The first comes before the tensors are checked, and sets `in` to the tensor that stands for the
 * input. The second comes after, and converts their layouts. */
am_status am__begin_extended(struct am__coll_args *args, const am_call *call, am_tensor *in);
am_status am__finish_extended(struct am__coll_args *args);
