/* Recursive doubling, for small reductions between hosts. The input travels inline as partials, and
 * the header exchange (coll/header_doubling.c) merges them at each of its log2 N steps, in which a
 * rank sends S bytes. What is left to do here is to round the result and store it. */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"

static am_status start(struct am__collective *call, void *rounded)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    const struct am__header *header = call->exchange.headers[0];
    const char *result = header->short_payload;
    size_t count = am__input_elements(&call->args);
    AM__CHECK_FORMAT(header == call->exchange.headers[call->args.size - 1] &&
                         am__slot_bytes(header) ==
                             sizeof header->word + count * am__partial_width(&reduction),
                     "the ranks' partials are garbled");
    if (!am__partials_are_plain(&reduction)) {
        am__round_partials(&reduction, result, rounded, count);
        result = rounded;
    }
    am__store_result(call, 0, call->args.in.bytes, result);
    return AM_OK;
}

const struct am__algorithm am__recursive_doubling = {start, .state_bytes = AM__LARGEST_INLINE,
                                                     .needs_inline = true};
