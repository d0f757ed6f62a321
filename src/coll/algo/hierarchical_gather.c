/* The gather that ends a hierarchical reduce. A result goes from its owner through the holders of
 * the root's teams, down to that of the root's host, and from there to the root. So the root has no
 * more connections than any other rank. */
#include "coll/algo/hierarchical.h"

/* Finds this rank's neighbours on a tile's way. False if it is not on it. */
static bool find_neighbours(struct am__rootward *gather, const struct am__collective *call,
                            const struct am__tile *tile)
{
    const struct am__teams *teams = call->link->teams;
    int rank = call->link->rank, root = call->args.root, last = tile->owner;
    struct am__route route, to_root;
    am__route_of(&route, call, tile);
    am__route_to(&to_root, teams, root, 0);
    gather->from = gather->to = AM__NOBODY;
    for (int level = teams->top - 1; last != root; level--) {
        int next = level < teams->host_level
                       ? root
                       : am__holder(teams, &route, level, to_root.team[level]);
        gather->to = last == rank && next != rank ? next : gather->to;
        gather->from = next == rank && last != rank ? last : gather->from;
        last = next;
    }
    return gather->from != AM__NOBODY || gather->to != AM__NOBODY;
}

static void seek(struct am__rootward *gather, struct am__collective *call,
                 const struct am__tiling *tiling, size_t index)
{
    while (index < tiling->count && !find_neighbours(gather, call, &tiling->tiles[index]))
        index++;
    gather->tile = index;
    if (index == tiling->count)
        return;
    am_range range = am__tile_range(tiling, call, index);
    bool is_root = gather->to == AM__NOBODY;
    if (is_root)
        gather->in.view = call->reducer.out;
    else
        am__view_flat(&gather->in.view, gather->relayed, range.length);
    am__set_range(&gather->in, is_root ? range.start : 0,
                  gather->from == AM__NOBODY ? 0 : range.length);
    am__set_range(&gather->out, 0, is_root ? 0 : range.length);
    call->task->stats.bytes_received += am__bytes_left(&gather->in);
    if (!is_root)
        am__count_sent(call->task, gather->to, range.length);
}

void am__rootward_start(struct am__rootward *gather, struct am__collective *call,
                        const struct am__tiling *tiling, char *scratch)
{
    gather->relayed = scratch;
    seek(gather, call, tiling, 0);
}

static bool move_tile(struct am__rootward *gather, struct am__collective *call,
                      struct am__upward *up)
{
    bool owns = gather->from == AM__NOBODY;
    bool moved =
        !owns && am__receive_chunk(call->link, AM__RESULTS, gather->from, &gather->in, SIZE_MAX);
    if (am__bytes_left(&gather->in) || (owns && !up->results.first))
        return moved;
    if (am__bytes_left(&gather->out)) {
        am__view_flat(&gather->out.view, owns ? up->results.first->values : gather->relayed,
                      gather->out.end);
        moved |= am__send_chunk(call->link, AM__RESULTS, gather->to, &gather->out, SIZE_MAX);
    }
    if (am__bytes_left(&gather->out))
        return moved;
    if (owns)
        am__upward_dequeue(up, &up->results);
    seek(gather, call, up->tiling, gather->tile + 1);
    return true;
}

bool am__rootward_step(struct am__rootward *gather, struct am__collective *call,
                       struct am__upward *up, bool *done)
{
    bool moved = gather->tile < up->tiling->count && move_tile(gather, call, up);
    *done &= gather->tile == up->tiling->count;
    return moved;
}
