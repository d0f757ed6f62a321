#include "coll/header_post.h"

#include "coll/algo/algorithms.h"
#include "coll/partials.h"
#include "coll/selection.h"
#include "coll/variable_counts.h"

static const am_range *shares_of(const struct am__coll_args *args)
{
    return args->traits->scatters ? args->send_ranges : args->receive_ranges;
}

/* Whether it has shares that the other ranks cannot know. */
static bool needs_table(const struct am__coll_args *args)
{
    if (args->ragged || args->free_dim == AM__NO_DIM || args->rank != args->root)
        return args->ragged && args->traits->scatters;
    const am_range *shares = shares_of(args);
    for (int rank = 1; rank < args->size; rank++)
        if (shares[rank].length != shares[0].length)
            return true;
    return false;
}

static unsigned export_buffers(struct am__collective *call, struct am__rank_args *own)
{
    const struct am__coll_args *args = &call->args;
    own->in = am__export_buffer(call->link, args->in.base, args->in.bytes);
    call->exported = own->in.address;
    if (!call->exported)
        return 0;
    if (!am__should_export_output(call))
        return AM__READABLE;
    own->out =
        args->in_place ? own->in : am__export_buffer(call->link, args->out.base, args->out.bytes);
    return AM__READABLE | (own->out.address ? AM__OUT_EXPORTED : 0);
}

static void write_counts(const struct am__collective *call, struct am__header *header)
{
    const struct am__coll_args *args = &call->args;
    int dim = args->free_dim;
    header->own.length = !args->traits->scatters  ? args->in.shape[dim]
                         : !args->traits->gathers ? args->out.shape[dim]
                                                  : am__hash_of_expected(args);
    if (args->ragged)
        header->own.capacity = args->has_out ? args->out.shape[dim] : UINT64_MAX;
    if (!(call->flags & AM__TABLED))
        return;
    memset(header->ends, 0, am__table_bytes(args->size));
    size_t end = 0;
    for (int rank = 0; rank < args->size; rank++)
        header->ends[rank] = end += shares_of(args)[rank].length;
}

static bool write_inline(struct am__collective *call, char *payload)
{
    const struct am__coll_args *args = &call->args;
    if (args->tells_run)
        return am__make_partials(call, &args->in, 0, am__input_elements(args), payload);
    struct am__view view;
    am__view_of(&view, &args->in);
    return am__view_read(&view, 0, args->in.bytes, payload);
}

void am__post_header(struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    struct am__header *header = am__header_slot(&call->exchange);
    call->flags = am__has_short_parts(call) ? AM__SHORT_PARTS : 0;
    if (call->link->remote && am__has_near_peers(call))
        call->flags |= AM__NEAR_PEERS;
    if (AM__UNLIKELY(call->task->device.op) && am__has_contiguous_parts(args))
        call->flags |= AM__CONTIGUOUS;
    enum am__offer offer = am__choose_offer(call);
    bool inlined = offer == AM__OFFER_INLINE;
    size_t bytes = inlined && args->size > 1 ? am__inline_bytes(call) : 0;
    bool tells_length = args->free_dim != AM__NO_DIM || args->tells_run;
    bool has_own_args = tells_length || args->op == AM_SCALED_SUM;
    bool tabled = needs_table(args);
    bool is_short = inlined && am__is_short(bytes, tells_length) && !tabled && !args->ragged &&
                    args->op != AM_SCALED_SUM;
    call->flags |= (inlined ? AM__INLINED | AM__READABLE : 0) | (is_short ? AM__SHORT : 0) |
                   (tabled ? AM__TABLED : 0);
    if (call->task->header_posted)
        return;

    if (!is_short) {
        header->own = (struct am__rank_args){.factor = call->task->call.factor};
        if (offer == AM__OFFER_ZERO_COPY)
            call->flags |= export_buffers(call, &header->own);
    }
    if (args->tells_run)
        header->own.length = am__pack_run(args->extended.leaves.held);
    else if (tells_length)
        write_counts(call, header);
    char *payload = am__payload_of(header, call->flags, tells_length, args->size);
    if (bytes && !write_inline(call, payload))
        return;
    bool teams_reduce = bytes && args->traits->reduces && call->link->teams && !args->by_subtrees;
    if (teams_reduce || (has_own_args ? am__finds_own_counts(call) : !bytes))
        call->flags |= AM__STAYS;
    header->word = args->signature | call->flags;
    am__exchange_post(&call->exchange, (size_t)(payload - (char *)header) + bytes,
                      teams_reduce ? &(struct am__inline_reduction){am__reduction_of(args),
                                                                    am__input_elements(args)}
                                   : NULL);
}

void am__post_bare_header(struct am__collective *call, uint64_t signature)
{
    am__header_slot(&call->exchange)->word = signature | AM__STAYS;
    am__exchange_post(&call->exchange, sizeof signature, NULL);
}
