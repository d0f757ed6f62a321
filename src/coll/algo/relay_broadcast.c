/* Pipelined broadcast, for long vectors between H hosts. One rank of each host, its head, takes the
 * data in, and passes chunks on from its output as they arrive: to the next hosts, and by multicast
 * to its own. On the root's host, zero copy replaces the multicast. The hosts form a chain, in
 * which each sends S bytes and the steps are H plus the chunks; or, if chunks are few, a binary
 * tree. */
#include "coll/algo/algorithms.h"
#include "topo/hosts.h"

struct relay {
    struct am__tree_node node;
    struct am__own_copy own;
    struct am__view source; /* the root's input, with zero copy */
    struct am__chunk_transfer from, to_host, to[AM__MOST_CHILDREN];
};

static am_status start(struct am__collective *call, void *state)
{
    struct relay *relay = state;
    const struct am__link *link = call->link;
    const struct am__layout *data = call->args.has_in ? &call->args.in : &call->args.out;
    /* A chain takes a step for each host and each chunk; a binary tree, two for each chunk. */
    int fan_out = data->bytes / link->tuning.remote_chunk + 2 >= (size_t)link->hosts ? 1 : 2;
    am__broadcast_tree(&relay->node, am__peer_infos(link), link->size, call->args.root, link->rank,
                       fan_out);
    am__start_own_copy(call, &relay->own);
    am__view_of(&relay->from.view, data);
    am__set_range(&relay->from, 0, data->bytes);
    for (int i = 0; i < relay->node.count; i++) {
        relay->to[i] = relay->from;
        am__count_sent(call->task, relay->node.children[i], data->bytes);
    }
    relay->to_host = relay->from;
    if (relay->node.is_head)
        am__count_multicast(call, data->bytes);
    if (!relay->node.is_head || link->desc.local_size == 1 || call->zero_copy)
        am__set_range(&relay->to_host, 0, 0);
    if (relay->node.parent == AM__NOBODY)
        relay->from.at = data->bytes;
    call->task->stats.bytes_received += am__bytes_left(&relay->from);
    relay->from.view.uncached = !relay->node.is_head && am__writes_non_temporal(call);
    return call->zero_copy && !relay->node.is_head
               ? am__locate_input(call, call->args.root, data, &relay->source)
               : AM_OK;
}

static bool receive(struct am__collective *call, struct relay *relay)
{
    struct am__link *link = call->link;
    if (call->zero_copy && !relay->node.is_head)
        return am__read_chunk(link, call->number, &relay->from, &relay->source,
                              link->tuning.zero_copy_chunk);
    return am__receive_chunk(link, relay->node.is_head ? AM__COLL_DATA : AM__MULTICAST,
                             relay->node.parent, &relay->from, SIZE_MAX);
}

static bool pass_on(struct am__collective *call, struct relay *relay, enum am__channel channel,
                    int peer, struct am__chunk_transfer *transfer)
{
    bool moved = am__send_chunk(call->link, channel, peer, transfer, relay->from.at - transfer->at);
    call->done &= am__is_complete(call, transfer);
    return moved;
}

static bool step(struct am__collective *call, void *state)
{
    struct relay *relay = state;
    bool moved = am__copy_chunk(call->link, &relay->own.transfer, &relay->own.source,
                                call->link->tuning.remote_chunk);
    moved |= receive(call, relay);
    call->done = am__is_complete(call, &relay->own.transfer) && am__is_complete(call, &relay->from);
    for (int i = 0; i < relay->node.count; i++)
        moved |= pass_on(call, relay, AM__COLL_DATA, relay->node.children[i], &relay->to[i]);
    return pass_on(call, relay, AM__MULTICAST, AM__EVERYONE, &relay->to_host) || moved;
}

const struct am__algorithm am__relay_broadcast = {start, step, sizeof(struct relay),
                                                  .zero_copy = true};
