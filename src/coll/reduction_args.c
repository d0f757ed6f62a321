#include "coll/reduction_args.h"

#include "coll/header.h"

static am_status check_parts(const struct am__coll_args *args, const am_call *call)
{
    const am_parts *parts = call->parts;
    am_range held = parts->held;
    AM__CHECK_ARG(!args->traits->scans, "a scan takes no parts");
    AM__CHECK_ARG(parts->total >= 1 && parts->total <= AM_MAX_PARTS,
                  "there are %d parts; 1 to %d are allowed", parts->total, AM_MAX_PARTS);
    AM__CHECK_ARG(
        held.start <= (size_t)parts->total && held.length <= (size_t)parts->total - held.start,
        "%zu parts from part %zu on pass the last of %d", held.length, held.start, parts->total);
    AM__CHECK_ARG(parts->data || !held.length, "the array of the parts' data is NULL");
    AM__CHECK_ARG(parts->factors || !held.length || args->op != AM_SCALED_SUM,
                  "scaled_sum needs a factor for each part, in am_parts");
    for (size_t i = 0; i < held.length; i++)
        AM__CHECK_ARG(parts->data[i] || !am_tensor_bytes(&call->in), "part %zu is NULL",
                      held.start + i);
    return AM_OK;
}

am_status am__begin_extended(struct am__coll_args *args, const am_call *call, am_tensor *in)
{
    struct am__extended_args *extended = &args->extended;
    bool is_custom = args->op == AM_CUSTOM;
    AM__CHECK_ARG(!is_custom || (call->operation && call->operation->combine),
                  "a custom operation needs its function in call.operation");
    AM__CHECK_ARG(!args->traits->scans || args->op != AM_MEAN, "a scan has no mean");
    if (call->parts)
        AM__TRY(check_parts(args, call));
    args->tells_run = call->parts;
    args->by_subtrees = call->parts || args->traits->scans || am__is_combined(args->op);
    args->combiner.operation = is_custom ? call->operation : am__arg_operation(args->op);
    extended->leaves = call->parts ? *call->parts
                                   : (am_parts){args->size,
                                                {(size_t)args->rank, 1},
                                                (const void *const *)&call->in.data,
                                                &call->factor};
    extended->in_dtype = call->in.dtype;
    extended->out_dtype = am__result_type(call, !args->traits->to_root || args->rank == args->root);
    *in = call->in;
    /* A rank without parts has no input to read, but its layout needs an address. */
    in->data = extended->leaves.held.length ? (void *)extended->leaves.data[0] : extended;
    return AM_OK;
}

static am_status check_overlap(struct am__coll_args *args)
{
    const struct am__extended_args *extended = &args->extended;
    struct am__layout input = args->in, own;
    for (size_t i = 0; args->has_out && i < extended->leaves.held.length; i++) {
        input.base = (char *)extended->leaves.data[i];
        if (!am__overlap(&input, &args->out))
            continue;
        AM__CHECK_ARG(extended->in_dtype == extended->out_dtype,
                      "in and out overlap, but a call with two types cannot work in place");
        own = input;
        if (args->traits->scatters)
            am__layout_slice(&own, &input, args->scatter_dim, args->send_ranges[args->rank]);
        AM__CHECK_ARG(am__same_place(&own, &args->out),
                      "an input and out overlap, but working in place needs out to be %s",
                      args->traits->scatters ? "this rank's share of that input" : "that input");
        args->in_place = true;
    }
    return AM_OK;
}

/* The tree runs in the type that holds both exactly, so only its result is rounded. */
static am_status convert_layouts(struct am__coll_args *args)
{
    struct am__extended_args *extended = &args->extended;
    am_dtype in = extended->in_dtype, out = extended->out_dtype;
    am_dtype wide = args->agreed.dtype = in == AM_F64 || out == AM_F64 ? AM_F64 : AM_F32;
    AM__CHECK_ARG(args->op != AM_CUSTOM, "a custom operation needs one type for in and out");
    if (in != wide)
        AM__TRY(am__convert_layout(&args->in, &extended->in_conversion, in, wide));
    if (out != wide && args->has_out)
        AM__TRY(am__convert_layout(&args->out, &extended->out_conversion, out, wide));
    args->variant = am__fold(args->variant, in << 8 | out);
    return AM_OK;
}

am_status am__finish_extended(struct am__coll_args *args)
{
    const struct am__extended_args *extended = &args->extended;
    AM__TRY(check_overlap(args));
    args->variant = args->tells_run ? (uint64_t)extended->leaves.total : 0;
    if (args->op == AM_CUSTOM)
        args->variant = am__fold_text(args->variant, args->combiner.operation->name);
    return am__converts(extended->in_dtype, extended->out_dtype) ? convert_layouts(args) : AM_OK;
}
