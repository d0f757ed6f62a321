#include "coll/partials.h"

#include "reduce/convert.h"
#include "reduce/identity.h"

void am__widen_input(struct am__collective *call, size_t first, size_t count, char *partials)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    size_t width = call->args.in.width, wide = am__partial_width(&reduction);
    struct am__view in;
    am__view_of(&in, &call->args.in);
    if (am__partials_are_plain(&reduction)) {
        am__view_read(&in, first * width, count * width, partials);
        return;
    }
    char *bounce = call->reducer.bounce;
    for (size_t done = 0, part; done < count; done += part) {
        size_t offset = (first + done) * width;
        part = in.ndim ? am__min(count - done, am__bounce_bytes(&in) / width) : count;
        if (in.ndim)
            am__view_read(&in, offset, part * width, bounce);
        am__widen(&reduction, call->task->call.factor, in.ndim ? bounce : in.base + offset,
                  partials + done * wide, part);
    }
}

void am__store_result(struct am__collective *call, size_t offset, size_t bytes, const char *result)
{
    const struct am__coll_args *args = &call->args;
    if (!args->has_out || !args->out.bytes)
        return;
    struct am__view out;
    am__view_of(&out, &args->out);
    size_t row = args->in.bytes;
    am_range kept = {0, row};
    if (args->traits->scatters) {
        size_t step = args->in.width;
        for (int d = args->scatter_dim + 1; d < args->in.ndim; d++)
            step *= args->in.shape[d];
        row = args->in.shape[args->scatter_dim] * step;
        kept = args->send_ranges[args->rank];
        kept = (am_range){kept.start * step, kept.length * step};
    }
    for (size_t index = offset / row; index * row < offset + bytes; index++) {
        size_t first = index * row + kept.start, start = am__max(first, offset);
        size_t end = am__min(first + kept.length, offset + bytes);
        if (start < end)
            am__view_write(&out, index * kept.length + start - first, end - start,
                           result + start - offset);
    }
}

void am__store_identity(struct am__collective *call, size_t offset, size_t bytes)
{
    const struct am__coll_args *args = &call->args;
    size_t width = args->in.width, block = am__min(bytes, AM__DEVICE_BOUNCE);
    char *identities = call->reducer.bounce;
    if (args->op == AM_CUSTOM)
        return;
    /* Rounding could turn the infinity of the tree's type into a NaN. */
    am_dtype stored = args->extended.out_dtype;
    char element[sizeof(am_indexed)];
    am__identity(stored, args->op, stored == args->agreed.dtype ? identities : element);
    if (stored != args->agreed.dtype)
        am__convert(args->agreed.dtype, identities, stored, element, 1);
    for (size_t filled = width; filled < block; filled *= 2)
        memcpy(identities + filled, identities, am__min(filled, block - filled));
    for (size_t done = 0; done < bytes; done += block)
        am__store_result(call, offset + done, am__min(block, bytes - done), identities);
}
