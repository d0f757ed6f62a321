#include "coll/header_post.h"

#include "coll/partials.h"
#include "coll/selection.h"

size_t am__table_of(const struct am__coll_args *args, int rank)
{
    bool tabled =
        args->ragged ? args->traits->scatters : args->free_dim != AM__NO_DIM && rank == args->root;
    return tabled ? am__table_bytes(args->size) : 0;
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

static void write_counts(const struct am__coll_args *args, struct am__header *header)
{
    int dim = args->free_dim;
    if (args->traits->gathers) {
        header->own.length = args->in.shape[dim];
        header->own.capacity = args->has_out ? args->out.shape[dim] : UINT64_MAX;
    } else {
        header->own.length = args->out.shape[dim];
    }
    if (!am__table_of(args, args->rank))
        return;
    memset(header->ends, 0, am__table_bytes(args->size));
    const am_range *shares = args->traits->scatters ? args->send_ranges : args->receive_ranges;
    for (int rank = 0; rank < args->size; rank++)
        header->ends[rank] = shares[rank].start + shares[rank].length;
}

void am__post_header(struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    struct am__header *header = am__header_slot(&call->exchange);
    call->flags = am__has_short_parts(call) ? AM__SHORT_PARTS : 0;
    if (call->link->remote && am__has_near_peers(call))
        call->flags |= AM__NEAR_PEERS;
    enum am__offer offer = am__choose_offer(call);
    bool inlined = offer == AM__OFFER_INLINE;
    size_t bytes = inlined && args->size > 1 ? args->in.bytes : 0;
    bool has_own_args = args->free_dim != AM__NO_DIM || args->op == AM_SCALED_SUM;
    bool is_short = inlined && bytes <= AM__SHORT_BYTES && !has_own_args;
    call->flags |= (inlined ? AM__INLINED | AM__READABLE : 0) | (is_short ? AM__SHORT : 0);
    if (call->task->header_posted)
        return;

    if (!is_short) {
        header->own = (struct am__rank_args){.factor = call->task->call.factor};
        if (args->free_dim != AM__NO_DIM)
            write_counts(args, header);
        if (offer == AM__OFFER_ZERO_COPY)
            call->flags |= export_buffers(call, &header->own);
    }
    char *payload = am__inline_payload(header, is_short, am__table_of(args, args->rank));
    if (bytes) {
        struct am__view view;
        am__view_of(&view, &args->in);
        if (!am__view_read(&view, 0, bytes, payload))
            return;
    }
    bool teams_reduce = bytes && args->traits->reduces && call->link->teams;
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
