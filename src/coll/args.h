/* A collective's arguments as one rank has them, before it hears from the others: checked, divided
 * into each rank's part, and hashed into a signature that all ranks must share. */
#pragma once

#include "reduce/combiner.h"
#include "reduce/converted_view.h"
#include "task/task.h"

enum { AM__NO_DIM = -1 };

/* See reduction_args.h. */
struct am__extended_args {
    am_parts leaves;              /* the call's parts, or else one for each rank */
    am_dtype in_dtype, out_dtype; /* as given; the layouts show the type that the tree runs in */
    struct am__conversion in_conversion, out_conversion;
};

struct am__coll_args {
    const struct am__traits *traits;
    int rank, size;
    am_op op; /* 0 where the kind has no use for it, and so is root */
    int root;
    int scatter_dim, gather_dim;
    bool ragged; /* AM_EXCHANGE too */
    bool has_in, has_out, in_place;
    const struct am__given_parts *parts; /* NULL but in a call with counts and displacements */
    bool has_gaps; /* the parts of `in` are not packed in rank order, so peers cannot find them */
    struct am__layout in, out;
    struct am__staging in_staging, out_staging;
    am_range *send_ranges;    /* by rank, in blocks: the part of `in` that it is sent */
    am_range *receive_ranges; /* and the part of `out` that it fills */

    am_tensor agreed;    /* the type and shape that must be the same on all ranks, */
    int free_dim;        /* but for this dimension */
    uint64_t unevenness; /* a hash of splits that all must agree on; 0 if they are balanced */
    uint64_t variant;    /* a hash of what an extended reduction adds to that, or 0 */
    uint64_t signature;

    bool is_extended;
    bool by_subtrees; /* see forest.h; scans take the same table of algorithms */
    bool tells_run;   /* it is over parts, so its header says which this rank holds */
    struct am__combiner combiner;
    struct am__extended_args extended; /* set only if it is */
};

/* One struct serves call after call. False: out of memory. */
bool am__args_init(struct am__coll_args *args, const struct am__link *link);
void am__args_release(struct am__coll_args *args);

am_status am__check_args(struct am__coll_args *args, const struct am__task *task);

static inline bool am__is_given(const am_tensor *tensor)
{
    return tensor->dtype || tensor->data;
}

/* Elements in a block, along a dimension. */
size_t am__args_unit(const struct am__coll_args *args, int dim);

/* The part of the input that goes to a rank, and the part of the output that comes from it. */
void am__outgoing_part(const struct am__coll_args *args, int rank, struct am__layout *part);
void am__incoming_part(const struct am__coll_args *args, int rank, struct am__layout *part);

/* Shares of a reduction are whole cache lines, so that no two ranks write to one, unless that would
 * cut an element. */
static inline size_t am__share_grain(const struct am__coll_args *args)
{
    return AM__UNLIKELY(args->by_subtrees) && AM__LINE % args->in.width ? args->in.width : AM__LINE;
}

/* A rank's share of the input's bytes, in whole grains but for the last. */
am_range am__even_share(const struct am__coll_args *args, int rank, size_t grain);

/* Whether a device or a custom operation has, with this thread's error if this thread met it. */
static inline bool am__has_failed_locally(const struct am__coll_args *args)
{
    return AM__UNLIKELY(args->in_staging.failed | args->out_staging.failed | args->combiner.failed);
}

static inline bool am__is_rooted(const struct am__coll_args *args)
{
    return args->traits->from_root || args->traits->to_root;
}
