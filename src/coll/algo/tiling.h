/* Cuts a hierarchical collective into tiles. Each tile has an owner, who makes its result or, in an
 * all-gather, has it to begin with; and so a holder in every team (topo/teams.h). All ranks derive
 * the same list, and every channel carries its tiles in the order of that list. So the first tile
 * that is unfinished anywhere can always move, and the pipeline cannot deadlock. */
#pragma once

#include "coll/collective.h"

struct am__tile {
    uint32_t turn; /* how many earlier tiles have the same owner */
    uint16_t owner;
    uint8_t level; /* the highest at which this rank is the holder */
    uint8_t child; /* that has the holder at the level above that */
};

struct am__tiling {
    struct am__tile *tiles;
    size_t count;
    size_t bytes;  /* of the vector, in every tile but the last of a part */
    size_t lag;    /* in tiles: see am__partial_comes_first */
    bool by_parts; /* tiles are cut from their owners' parts, and not from the whole vector */
};

/* Which tiles one stream of chunks carries. */
struct am__tile_filter {
    int lowest, highest; /* of their levels */
    int child;           /* or AM__NOBODY for any */
};

/* The bytes that an element of a reduction takes on its way to the holder at a level. */
size_t am__message_width(const struct am__collective *call, int level);

/* Sets all but `tiles`, for which the caller then finds room. */
void am__measure_tiles(struct am__tiling *tiling, const struct am__collective *call);
void am__list_tiles(const struct am__tiling *tiling, const struct am__collective *call);

/* The first from `index` on, or the count of tiles. */
static inline size_t am__next_tile(const struct am__tiling *tiling, size_t index,
                                   struct am__tile_filter filter)
{
    for (; index < tiling->count; index++) {
        const struct am__tile *tile = &tiling->tiles[index];
        if (tile->level >= filter.lowest && tile->level <= filter.highest &&
            (filter.child == AM__NOBODY || tile->child == filter.child))
            break;
    }
    return index;
}

/* Those that this rank holds at a level, and those that it leaves to another child's holder. */
static inline struct am__tile_filter am__held_at(int level)
{
    return (struct am__tile_filter){level, AM__MOST_LEVELS, AM__NOBODY};
}

static inline struct am__tile_filter am__held_by(int level, int child)
{
    return (struct am__tile_filter){level - 1, level - 1, child};
}

/* Between hosts an all-reduce's partials and results share a connection, as two would each get only
 * a part of a link while the other starts or ends. Both ends therefore keep to one order, in which
 * a result follows the partials of some later tiles: enough of them to cover its wait for the
 * levels above. Either index may be the count of tiles, which stands for none. */
static inline bool am__partial_comes_first(const struct am__tiling *tiling, int levels_above,
                                           size_t partial, size_t result)
{
    return result == tiling->count ||
           (partial < tiling->count &&
            partial <= result + (size_t)(levels_above + 1) * tiling->lag);
}

/* Where a tile lies in its owner's part, or else in the whole vector. */
am_range am__tile_range(const struct am__tiling *tiling, const struct am__collective *call,
                        size_t index);

static inline void am__route_of(struct am__route *route, const struct am__collective *call,
                                const struct am__tile *tile)
{
    am__route_to(route, call->link->teams, tile->owner, tile->turn);
}
