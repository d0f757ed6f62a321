#include "coll/flow.h"

#include "coll/header_post.h"
#include "transport/chunk_transfer.h"

bool am__push(struct am__engine *all, struct am__flow *flow, enum am__channel channel, int peer,
              size_t limit)
{
    size_t chunk =
        channel == AM__COLL_DATA ? am__min(all->chunk, am__chunk_to(all->link, peer)) : all->chunk;
    size_t bytes = am__min(am__flow_next(flow, chunk), limit - flow->at);
    if (!bytes || !am__send_view(all->link, channel, peer, &flow->view, flow->at, bytes))
        return false;
    am__flow_advance(all, flow, bytes);
    return true;
}

bool am__receive(struct am__engine *all, enum am__channel channel, int peer, size_t limit)
{
    struct am__flow *flow = &all->peers[peer].from;
    const void *slot = flow->at < flow->end ? am__peek(all->link, channel, peer) : NULL;
    if (!slot)
        return false;
    size_t bytes = am__flow_next(flow, am__peeked_bytes(all->link, channel, peer));
    if (flow->at + bytes > limit)
        return false;
    if (all->args.has_out)
        am__view_write(&flow->view, flow->at, bytes, slot);
    am__release(all->link, channel, peer);
    am__flow_advance(all, flow, bytes);
    return true;
}

bool am__pull(struct am__engine *all, int peer)
{
    struct am__flow *flow = &all->peers[peer].from;
    size_t bytes = am__flow_next(flow, all->chunk);
    if (!bytes || !am__begin_pull(all))
        return false;
    am__view_copy(&flow->view, &all->peers[peer].source, flow->at, bytes);
    if (!am__end_pull(all))
        return false;
    am__flow_advance(all, flow, bytes);
    return true;
}

am_status am__find_source(struct am__engine *all, int peer, const struct am__layout *part)
{
    const struct am__coll_args *args = &all->args;
    struct am__peer *owner = &all->peers[peer];
    const struct am__header *header = owner->header;
    size_t table = am__table_of(args, peer);
    const char *base = am__inline_payload(header, header->word & AM__SHORT, table);
    size_t length = 1, slab = part->bytes, needed;
    int dim = args->scatter_dim;
    if (args->traits->scatters) {
        length = table ? header->ends[args->size - 1] : args->in.shape[dim];
        slab = am__layout_slab(part, dim);
    }
    if (!(header->word & AM__INLINED)) {
        AM__TRY(am__attach_buffer(all->link, peer, header->terms.in, &owner->in));
        base = owner->in.base;
    } else if (__builtin_mul_overflow(length, slab, &needed) ||
               needed != am__slot_bytes(header) - (size_t)(base - (const char *)header)) {
        return am__fail(AM_ERR_FORMAT, "rank %d's header is garbled", peer);
    }
    if (!args->traits->scatters) {
        am__view_flat(&owner->source, base, part->bytes);
        return AM_OK;
    }
    struct am__layout input = *part;
    input.shape[dim] = length;
    am__layout_dense_at(&input, &input, base);
    am__layout_slice(&input, &input, dim,
                     table ? am__tabled_share(header, args->rank) : args->scatters[args->rank]);
    am__view_of(&owner->source, &input);
    return AM_OK;
}
