/* The all-gather of the hierarchical collectives. A tile's holder at each level between hosts sends
 * it to the holders of the other children, and each host's holder multicasts it. A rank sends from
 * its output, so nothing waits in between. With zero copy, an all-gather's tiles from the same host
 * are read in their owners' inputs. */
#include "coll/algo/hierarchical.h"

enum { MOST_CHUNKS_IN_A_STEP = 8 };

static bool is_read_in_place(const struct am__collective *call, const struct am__tile *tile)
{
    return !call->args.traits->reduces && am__reads_in_place(call, tile->owner);
}

static void view_tile(struct am__chunk_transfer *transfer, const struct am__downward *down,
                      const struct am__collective *call, size_t index)
{
    const struct am__coll_args *args = &call->args;
    int owner = down->tiling->tiles[index].owner;
    struct am__layout part = args->in;
    if (args->traits->reduces || owner != args->rank)
        am__incoming_part(args, owner, &part);
    am__view_of(&transfer->view, &part);
    am_range range = am__tile_range(down->tiling, call, index);
    am__set_range(transfer, range.start, range.length);
}

static int peer_for(const struct am__downward *down, const struct am__collective *call,
                    const struct am__result_stream *stream)
{
    const struct am__teams *teams = call->link->teams;
    struct am__route route;
    am__route_of(&route, call, &down->tiling->tiles[stream->tile]);
    if (stream == &down->to_host)
        return AM__EVERYONE;
    return stream == &down->from_host
               ? am__holder(teams, &route, teams->host_level, teams->own_host)
               : am__holder_in_child(teams, &route, stream->level, stream->child);
}

/* Moves a stream on to its first tile from `index` on, and counts that in the statistics. */
static void seek(const struct am__downward *down, struct am__collective *call,
                 struct am__result_stream *stream, size_t index)
{
    stream->tile = am__next_tile(down->tiling, index, stream->filter);
    if (stream->tile == down->tiling->count)
        return;
    const struct am__tile *tile = &down->tiling->tiles[stream->tile];
    view_tile(&stream->transfer, down, call, stream->tile);
    stream->peer = peer_for(down, call, stream);
    size_t bytes = am__bytes_left(&stream->transfer);
    if (stream == &down->to_host) {
        am__count_multicast(call, bytes);
    } else if (tile->level >= stream->level) {
        am__count_sent(call->task, stream->peer, bytes);
    } else {
        call->task->stats.bytes_received += bytes;
        bool goes_on = stream != &down->from_host && (tile->level > 0);
        stream->transfer.view.uncached = !goes_on && am__writes_non_temporal(call);
    }
}

static void open_stream(const struct am__downward *down, struct am__collective *call,
                        struct am__result_stream *stream, int level, int child,
                        struct am__tile_filter filter)
{
    stream->filter = filter;
    stream->level = level;
    stream->child = child;
    bool has_peer = child == AM__NOBODY ? call->link->desc.local_size > 1
                                        : child != call->link->teams->own[level].own_child;
    seek(down, call, stream, has_peer ? 0 : down->tiling->count);
}

am_status am__downward_start(struct am__downward *down, struct am__collective *call,
                             const struct am__tiling *tiling)
{
    const struct am__link *link = call->link;
    int host = link->teams->host_level;
    down->tiling = tiling;
    open_stream(down, call, &down->to_host, host, AM__NOBODY, am__held_at(host));
    open_stream(down, call, &down->from_host, host, AM__NOBODY,
                (struct am__tile_filter){0, host - 1, AM__NOBODY});
    for (int level = host + 1; level <= link->teams->top; level++) {
        for (int child = 0; child < link->teams->own[level].children; child++) {
            open_stream(down, call, &down->to[level][child], level, child, am__held_at(level));
            open_stream(down, call, &down->from[level][child], level, child,
                        am__held_by(level, child));
        }
    }
    for (int i = 0; call->zero_copy && !call->args.traits->reduces && i < link->desc.local_size;
         i++) {
        struct am__layout part;
        struct am__view input = {0};
        int peer = link->locals[i];
        am__incoming_part(&call->args, peer, &part);
        if (peer != link->rank && part.bytes)
            AM__TRY(am__locate_input(call, peer, &part, &input));
        call->reducer.bases[peer] = input.base;
    }
    return AM_OK;
}

/* The next tile that this rank has yet to reduce at a level, or to send to one child's holder. */
static size_t next_partial(const struct am__downward *down, int level, int child)
{
    return down->up ? down->up->levels[level].streams[child].tile : down->tiling->count;
}

static bool has_tile(const struct am__downward *down, const struct am__teams *teams, size_t index)
{
    const struct am__tile *tile = &down->tiling->tiles[index];
    return index < (tile->level == teams->top
                        ? next_partial(down, teams->top, teams->own[teams->top].own_child)
                        : down->from[tile->level + 1][tile->child].tile);
}

/* Whether no partial is due before a stream's tile on its connection. */
static bool has_turn(const struct am__downward *down, const struct am__teams *teams,
                     const struct am__result_stream *stream, bool sends)
{
    int level = stream->level;
    return stream->child == AM__NOBODY ||
           !am__partial_comes_first(
               down->tiling, teams->top - level,
               next_partial(down, level, sends ? stream->child : teams->own[level].own_child),
               stream->tile);
}

static bool send(const struct am__downward *down, struct am__collective *call,
                 struct am__result_stream *stream)
{
    if (!has_tile(down, call->link->teams, stream->tile))
        return false;
    if (stream != &down->to_host)
        return am__send_chunk(call->link, AM__COLL_DATA, stream->peer, &stream->transfer, SIZE_MAX);
    if (!is_read_in_place(call, &down->tiling->tiles[stream->tile]))
        return am__send_chunk(call->link, AM__MULTICAST, AM__EVERYONE, &stream->transfer, SIZE_MAX);
    am__set_range(&stream->transfer, 0, 0);
    return true;
}

static bool receive(const struct am__downward *down, struct am__collective *call,
                    struct am__result_stream *stream)
{
    struct am__chunk_transfer *transfer = &stream->transfer;
    if (stream != &down->from_host || !is_read_in_place(call, &down->tiling->tiles[stream->tile]))
        return am__receive_chunk(call->link,
                                 stream == &down->from_host ? AM__MULTICAST : AM__COLL_DATA,
                                 stream->peer, transfer, SIZE_MAX);
    struct am__view input;
    am__view_flat(&input, call->reducer.bases[stream->peer], transfer->view.bytes);
    return am__read_chunk(call->link, call->number, transfer, &input, SIZE_MAX);
}

static bool advance(const struct am__downward *down, struct am__collective *call,
                    struct am__result_stream *stream, bool *done)
{
    if (stream->tile == down->tiling->count)
        return false;
    bool sends = down->tiling->tiles[stream->tile].level >= stream->level;
    bool moved = has_turn(down, call->link->teams, stream, sends) &&
                 (sends ? send : receive)(down, call, stream);
    if (moved && !am__bytes_left(&stream->transfer))
        seek(down, call, stream, stream->tile + 1);
    *done &= stream->tile == down->tiling->count;
    return moved;
}

bool am__downward_step(struct am__downward *down, struct am__collective *call, bool *done)
{
    const struct am__teams *teams = call->link->teams;
    bool moved = false;
    for (int level = teams->top; level > teams->host_level; level--) {
        const struct am__level *own = &teams->own[level];
        for (int i = 1; i < own->children; i++)
            moved |=
                advance(down, call, &down->to[level][(own->own_child + i) % own->children], done);
        for (int child = 0; child < own->children; child++)
            moved |= advance(down, call, &down->from[level][child], done);
    }
    moved |= advance(down, call, &down->to_host, done);
    /* Most tiles come by multicast, and each step costs a system call for every idle connection.
     * But in a reduction, other ranks wait for this one's partials. */
    for (int left = call->args.traits->reduces ? 1 : MOST_CHUNKS_IN_A_STEP;
         left && advance(down, call, &down->from_host, &(bool){true}); left--)
        moved = true;
    *done &= down->from_host.tile == down->tiling->count;
    return moved;
}
