#include "coll/small_task.h"

#include "coll/small_tensors.h"

AM__ALWAYS_INLINE bool post_as(struct am__collective *call, const am_call *given, am_kind kind)
{
    struct am__small_call small;
    if (!am__read_small(&small, call->link, given, kind) ||
        !am__fits_flat_header(&small, call->link))
        return false;
    am__post_small(&small, call->link);
    call->small = small;
    return call->is_small = true;
}

bool am__post_small_task(struct am__collective *call, const am_call *given)
{
    if (!am__is_readable(given))
        return false;
    switch (given->kind) {
#define CASE(kind) \
    case kind:     \
        return post_as(call, given, kind);
        AM__EACH_SMALL_KIND(CASE)
#undef CASE
    default:
        return false;
    }
}

static void trace(const struct am__collective *call)
{
    const struct am__small_call *small = &call->small;
    struct am__task_trace *trace = &call->task->trace;
    size_t rows = small->kind == AM_ALL_TO_ALL ? small->length : 0;
    bool to_root = am__traits_of(small->kind)->to_root;
    trace->matched = am__now();
    AM__EACH_PEER (peer, call->link) {
        if (trace->sent && small->in && (!to_root || peer == small->root))
            trace->sent[peer] = (struct am__sent){rows, small->bytes};
        trace->rows_received += rows;
        trace->chunks_received += rows > 0;
    }
}

bool am__finish_small_task(struct am__collective *call)
{
    const struct am__small_call *small = &call->small;
    const struct am__link *link = call->link;
    const void **parts = call->reducer.inputs;
    AM__EACH_PEER (peer, link)
        if (!(parts[peer] = am__small_part(small, link, call->exchange.headers[peer])))
            return false;
    if (AM__UNLIKELY(call->task->trace.entered))
        trace(call);
    am__write_small_result(small, link, parts);
    am__claim_small_parts(small, link, parts);
    call->task->stats = am__small_stats(small, link, call->task->stats.number);
    return true;
}
