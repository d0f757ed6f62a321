/* Tree, for small reductions with teams. The inputs travel inline, and the header exchange reduces
 * them on its way: up the teams of each host (coll/header_tree.c), and between H hosts by recursive
 * doubling, in log2 H steps of S bytes. What is left to do here is to round the result and store
 * it.
 */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"

static am_status start(struct am__collective *call, void *rounded)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    const char *result = call->exchange.partial;
    size_t count = am__input_elements(&call->args);
    if (!count)
        return AM_OK;
    AM__CHECK_FORMAT(result, "the ranks' partials are garbled");
    if (!am__partials_are_plain(&reduction)) {
        am__round_partials(&reduction, result, rounded, count);
        result = rounded;
    }
    am__store_result(call, 0, call->args.in.bytes, result);
    return AM_OK;
}

const struct am__algorithm am__tree = {start, .state_bytes = AM__LARGEST_INLINE,
                                       .needs_inline = true};
