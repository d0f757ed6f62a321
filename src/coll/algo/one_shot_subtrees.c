/* One-shot, for small reductions by subtrees (coll/forest.h) and small scans. Each rank's partials,
 * or in a scan its input, have arrived in its header, also from other hosts. So every rank reduces
 * what it needs from there, and nothing more is sent. A rank that holds M subtrees sends M S bytes.
 */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"
#include "reduce/tiles.h"

static am_status find_payload(struct am__collective *call, int rank, size_t bytes)
{
    const struct am__header *header = am__header_from(&call->exchange, rank);
    const char *payload = am__payload_of(header, header->word, call->args.tells_run, 0);
    AM__CHECK_FORMAT(am__slot_bytes(header) == (size_t)(payload - (const char *)header) + bytes,
                     "rank %d's header is garbled", rank);
    call->reducer.inputs[rank] = payload;
    call->task->stats.bytes_received += rank == call->args.rank ? 0 : bytes;
    return AM_OK;
}

static am_status reduce(struct am__collective *call, void *result)
{
    struct am__coll_args *args = &call->args;
    const struct am__reduction reduction = am__reduction_of(args);
    size_t count = am__input_elements(args), each = count * am__partial_width(&reduction);
    const int *held = call->forest.held;
    if (!count)
        return AM_OK;
    AM__EACH_PEER (peer, call->link)
        if (!args->traits->to_root || peer == args->root)
            am__count_sent(call->task, peer, each * (size_t)held[args->rank]);
    if (!args->has_out)
        return AM_OK;
    for (int rank = 0; rank < args->size; rank++)
        AM__TRY(find_payload(call, rank, each * (size_t)held[rank]));
    am__reduce_root(&reduction, am__forest_terms(&call->forest, call->reducer.inputs, each), result,
                    count);
    am__store_result(call, 0, args->in.bytes, result);
    return AM_OK;
}

const struct am__algorithm am__one_shot_subtrees = {reduce, .state_bytes = AM__LARGEST_INLINE,
                                                    .needs_inline = true};

static am_status scan(struct am__collective *call, void *result)
{
    struct am__coll_args *args = &call->args;
    struct am__reduction reduction = am__reduction_of(args);
    reduction.parts = args->rank + (call->task->call.kind == AM_SCAN);
    if (!args->in.bytes)
        return AM_OK;
    for (int rank = args->rank + 1; rank < args->size; rank++)
        am__count_sent(call->task, rank, args->in.bytes);
    if (!reduction.parts) {
        am__store_identity(call, 0, args->in.bytes);
        return AM_OK;
    }
    for (int rank = 0; rank < reduction.parts; rank++) {
        AM__TRY(find_payload(call, rank, args->in.bytes));
        if (args->op == AM_SCALED_SUM)
            call->reducer.factors[rank] = am__header_from(&call->exchange, rank)->own.factor;
    }
    const struct am__nodes leaves = {.inputs = call->reducer.inputs,
                                     .factors = call->reducer.factors,
                                     .count = reduction.parts,
                                     .are_inputs = true};
    am__reduce_nodes(&reduction, &leaves, true, result, 0, am__input_elements(args));
    am__store_result(call, 0, args->in.bytes, result);
    return AM_OK;
}

const struct am__algorithm am__one_shot_scan = {scan, .state_bytes = AM__LARGEST_INLINE,
                                                .needs_inline = true};
