#include "coll/collective.h"

#include <stdlib.h>

void *am__scratch(struct am__collective *call, size_t bytes)
{
    if (AM__UNLIKELY(bytes >= call->scratch_room)) {
        size_t room = am__round_up(bytes + 1, AM__LINE);
        free(call->scratch);
        call->scratch = aligned_alloc(AM__LINE, room);
        call->scratch_room = call->scratch ? room : 0;
    }
    return call->scratch;
}

void am__count_multicast(struct am__collective *call, size_t bytes)
{
    const struct am__link *link = call->link;
    for (int i = 0; i < link->desc.local_size; i++)
        if (link->locals[i] != link->rank)
            am__count_sent(call->task, link->locals[i], bytes);
}

static void start_output(const struct am__collective *call, int rank, struct am__layout *part,
                         struct am__chunk_transfer *transfer)
{
    am__incoming_part(&call->args, rank, part);
    am__view_of(&transfer->view, part);
    transfer->view.uncached = am__writes_non_temporal(call);
    am__set_range(transfer, 0, part->bytes);
}

void am__start_own_copy(const struct am__collective *call, struct am__own_copy *copy)
{
    const struct am__coll_args *args = &call->args;
    am__set_range(&copy->transfer, 0, 0);
    if (!args->has_in || !args->has_out || args->in_place)
        return;
    struct am__layout part;
    am__outgoing_part(args, args->rank, &part);
    am__view_of(&copy->source, &part);
    start_output(call, args->rank, &part, &copy->transfer);
}

void am__start_outgoing(struct am__collective *call, int peer, struct am__chunk_transfer *transfer)
{
    const struct am__coll_args *args = &call->args;
    am__set_range(transfer, 0, 0);
    if (!args->has_in || (args->traits->to_root && peer != args->root))
        return;
    struct am__layout part;
    am__outgoing_part(args, peer, &part);
    am__count_sent(call->task, peer, part.bytes);
    if (call->flags & AM__INLINED || am__reads_in_place(call, peer))
        return;
    am__view_of(&transfer->view, &part);
    am__set_range(transfer, 0, part.bytes);
}

am_status am__start_incoming(struct am__collective *call, int peer,
                             struct am__chunk_transfer *transfer, struct am__view *source)
{
    const struct am__coll_args *args = &call->args;
    am__set_range(transfer, 0, 0);
    if (!args->has_out || (args->traits->from_root && peer != args->root))
        return AM_OK;
    struct am__layout part;
    start_output(call, peer, &part, transfer);
    call->task->stats.bytes_received += part.bytes;
    return source && part.bytes ? am__locate_input(call, peer, &part, source) : AM_OK;
}

/* This rank's share of the input that a header stands for, whose length it gives too. */
static am_range find_share(const struct am__coll_args *args, const struct am__header *header,
                           size_t *length)
{
    if (args->free_dim == AM__NO_DIM) {
        *length = args->in.shape[args->scatter_dim];
        return args->send_ranges[args->rank];
    }
    bool tabled = am__has_table(header->word);
    size_t each = header->own.length;
    *length = tabled ? header->ends[args->size - 1] : each * (size_t)args->size;
    return tabled ? am__tabled_share(header, args->rank)
                  : (am_range){each * (size_t)args->rank, each};
}

am_status am__locate_input(struct am__collective *call, int peer, const struct am__layout *part,
                           struct am__view *source)
{
    const struct am__coll_args *args = &call->args;
    const struct am__header *header = am__header_from(&call->exchange, peer);
    const char *base =
        am__payload_of(header, header->word, args->free_dim != AM__NO_DIM, args->size);
    size_t length = 1, slab = part->bytes, needed;
    int dim = args->scatter_dim;
    am_range share = {0};
    if (args->traits->scatters) {
        share = find_share(args, header, &length);
        slab = am__layout_slab(part, dim);
    }
    if (!(header->word & AM__INLINED)) {
        AM__CHECK_FORMAT(!am__is_remote(call->link, peer), "rank %d's header is garbled", peer);
        struct am__attachment *input = &call->attached[2 * (size_t)peer];
        AM__TRY(am__attach_buffer(call->link, peer, header->own.in, input));
        base = input->base;
    } else if (__builtin_mul_overflow(length, slab, &needed) ||
               needed != am__slot_bytes(header) - (size_t)(base - (const char *)header)) {
        return am__fail(AM_ERR_FORMAT, "rank %d's header is garbled", peer);
    }
    if (!args->traits->scatters) {
        am__view_flat(source, base, part->bytes);
        return AM_OK;
    }
    struct am__layout input = *part;
    input.shape[dim] = length;
    am__layout_dense_at(&input, &input, base);
    am__layout_slice(&input, &input, dim, share);
    am__view_of(source, &input);
    return AM_OK;
}
