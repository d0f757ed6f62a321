/* Pipelined broadcast, for long vectors between H hosts. One rank of each host takes the data in,
 * and it spreads from there down a binary tree. A rank passes chunks on from its output as they
 * arrive. The hosts form a chain, in which each sends S bytes and the steps are H plus the chunks;
 * or, if chunks are few, a binary tree. */
#include "coll/algo/algorithms.h"
#include "topo/hosts.h"

struct relay {
    struct am__tree_node node;
    struct am__own_copy own;
    struct am__chunk_transfer from, to[AM__MOST_CHILDREN];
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
    if (relay->node.parent == AM__NOBODY)
        relay->from.at = data->bytes;
    call->task->stats.bytes_received += am__bytes_left(&relay->from);
    return AM_OK;
}

static bool step(struct am__collective *call, void *state)
{
    struct relay *relay = state;
    struct am__link *link = call->link;
    bool moved =
        am__copy_chunk(&relay->own.transfer, &relay->own.source, link->tuning.remote_chunk);
    moved |= am__receive_chunk(link, AM__COLL_DATA, relay->node.parent, &relay->from, SIZE_MAX);
    call->done = am__is_complete(call, &relay->own.transfer) && am__is_complete(call, &relay->from);
    for (int i = 0; i < relay->node.count; i++) {
        moved |=
            am__send_chunk(link, AM__COLL_DATA, relay->node.children[i], &relay->to[i],
                           am__min(relay->from.at - relay->to[i].at, link->tuning.remote_chunk));
        call->done &= am__is_complete(call, &relay->to[i]);
    }
    return moved;
}

const struct am__algorithm am__relay_broadcast = {start, step, .state_bytes = sizeof(struct relay)};
