#include "coll/algo/tiling.h"

#include "coll/partials.h"

/* Shorter tiles would spread the work over more ranks, but cost more than they save. */
enum { SHORTEST_LOCAL_TILE = 1 << 10, SHORTEST_REMOTE_TILE = 8 << 10 };

size_t am__message_width(const struct am__collective *call, int level)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    return level == 1 && !call->args.by_subtrees
               ? call->args.in.width
               : am__partial_width(&reduction) * (size_t)call->teams->most_subtrees;
}

static size_t part_bytes(const struct am__coll_args *args, int rank)
{
    return args->traits->scatters
               ? args->send_ranges[rank].length * am__layout_slab(&args->in, args->scatter_dim)
               : args->receive_ranges[rank].length * am__layout_slab(&args->out, args->gather_dim);
}

static size_t divide_up(size_t value, size_t divisor)
{
    return (value + divisor - 1) / divisor;
}

/* A tile is one message between hosts, and small enough to stay in a core's cache. */
static size_t longest_tile(const struct am__collective *call)
{
    const struct am__link *link = call->link;
    size_t bytes =
        link->remote ? am__min(link->tuning.remote_chunk, AM__DEVICE_BOUNCE) : link->tuning.chunk;
    if (!call->args.traits->reduces)
        return bytes;
    size_t elements = bytes / am__message_width(call, link->teams->top);
    return am__round_to_grain(elements) * call->args.in.width;
}

void am__measure_tiles(struct am__tiling *tiling, const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    const struct am__teams *teams = call->link->teams;
    *tiling = (struct am__tiling){.bytes = longest_tile(call),
                                  .by_parts = args->traits->scatters || args->traits->gathers};
    for (int rank = 0; tiling->by_parts && rank < args->size; rank++)
        tiling->count += divide_up(part_bytes(args, rank), tiling->bytes);
    if (tiling->by_parts || !args->in.bytes)
        return;
    /* Equally many for each child of the top team, so that their links carry equal loads. */
    size_t shortest = call->link->remote ? SHORTEST_REMOTE_TILE : SHORTEST_LOCAL_TILE;
    size_t count = am__max(divide_up(args->in.bytes, tiling->bytes),
                           am__min(args->in.bytes / shortest, (size_t)args->size));
    count = am__round_up(count, (size_t)teams->own[teams->top].children);
    tiling->bytes = am__min(
        tiling->bytes, am__round_up(divide_up(args->in.bytes, count), AM__GRAIN * args->in.width));
    tiling->count = divide_up(args->in.bytes, tiling->bytes);
    const struct am__tuning *tuning = &call->link->tuning;
    tiling->lag = divide_up(call->flags & AM__NEAR_PEERS ? tuning->near_lag : tuning->result_lag,
                            tiling->bytes);
}

static struct am__tile describe(const struct am__teams *teams, int owner, uint32_t turn)
{
    struct am__route route;
    am__route_to(&route, teams, owner, turn);
    int level = 0, child = 0;
    for (; level < teams->top; level++) {
        const struct am__level *above = &teams->own[level + 1];
        child = am__holding_child(&route, level + 1, above->children);
        if (child != above->own_child)
            break;
    }
    return (struct am__tile){turn, (uint16_t)owner, (uint8_t)level, (uint8_t)child};
}

/* Each owner in turn gets its next tile, until its part is used up. */
static void list_by_parts(const struct am__tiling *tiling, const struct am__collective *call)
{
    const struct am__teams *teams = call->link->teams;
    uint16_t owners[AM_MAX_RANKS];
    memcpy(owners, teams->spread, (size_t)teams->size * sizeof *owners);
    size_t listed = 0;
    for (uint32_t turn = 0, left = (uint32_t)teams->size; listed < tiling->count; turn++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < left; i++) {
            if (turn * tiling->bytes >= part_bytes(&call->args, owners[i]))
                continue;
            tiling->tiles[listed++] = describe(teams, owners[i], turn);
            owners[kept++] = owners[i];
        }
        left = kept;
    }
}

void am__list_tiles(const struct am__tiling *tiling, const struct am__collective *call)
{
    const struct am__teams *teams = call->link->teams;
    if (tiling->by_parts) {
        list_by_parts(tiling, call);
        return;
    }
    uint32_t turns[AM_MAX_RANKS];
    memset(turns, 0, (size_t)teams->size * sizeof *turns);
    for (size_t index = 0; index < tiling->count; index++) {
        int owner = am__dealt_to(teams, index);
        tiling->tiles[index] = describe(teams, owner, turns[owner]++);
    }
}

am_range am__tile_range(const struct am__tiling *tiling, const struct am__collective *call,
                        size_t index)
{
    const struct am__tile *tile = &tiling->tiles[index];
    size_t start = (tiling->by_parts ? tile->turn : index) * tiling->bytes;
    size_t end = tiling->by_parts ? part_bytes(&call->args, tile->owner) : call->args.in.bytes;
    return (am_range){start, am__min(end - start, tiling->bytes)};
}
