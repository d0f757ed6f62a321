/* Hierarchical reduce-scatter, all-gather, all-reduce and reduce, for long vectors with teams.
 *
 * The vector is cut into tiles, and each has an owner (tiling.h). In a reduction every team reduces
 * a tile at its holder, which passes one partial for each subtree to the holder of the team above,
 * until the owner has the result. Results go back down the same way between hosts, and by one
 * multicast within each. All levels work at once on different tiles, so memory and network overlap.
 *
 * A tile crosses between two hosts once in each direction. Of H hosts that each hold M subtrees,
 * one sends M S (H - 1) / H bytes to reduce and S (H - 1) / H to gather, in one step for each
 * level. */
#include "coll/algo/hierarchical.h"

#include "coll/algo/algorithms.h"

struct hierarchical {
    struct am__tiling tiling;
    struct am__own_copy own;
    struct am__upward up;
    struct am__rootward gather;
    struct am__downward down;
};

static bool spreads(const struct am__collective *call)
{
    return call->task->call.kind == AM_ALL_REDUCE || call->task->call.kind == AM_ALL_GATHER;
}

static am_status start(struct am__collective *call, void *memory)
{
    struct hierarchical *state = memory;
    const struct am__traits *traits = call->args.traits;
    const struct am__teams *teams = call->link->teams;
    struct am__tiling *tiling = &state->tiling;
    am__measure_tiles(tiling, call);
    size_t list = am__round_up(tiling->count * sizeof *tiling->tiles, AM__LINE);
    size_t relayed = traits->to_root ? am__round_up(tiling->bytes, AM__LINE) : 0;
    char *scratch = am__scratch(
        call, list + relayed + (traits->reduces ? am__upward_init(&state->up, call, tiling) : 0));
    AM__CHECK_ALLOC(scratch);
    tiling->tiles = (struct am__tile *)scratch;
    am__list_tiles(tiling, call);

    int down = teams->top - teams->host_level + (teams->host_level > 0);
    call->task->stats.steps +=
        (size_t)((traits->reduces ? teams->top : 0) + (traits->scatters ? 0 : down));
    call->most_chunks = tiling->count ? tiling->tiles[tiling->count - 1].turn : 0;
    state->up.down = spreads(call) ? &state->down : NULL;
    state->down.up = traits->reduces ? &state->up : NULL;
    if (traits->reduces)
        AM__TRY(am__upward_start(&state->up, call, scratch + list + relayed));
    else
        am__start_own_copy(call, &state->own);
    if (traits->to_root)
        am__rootward_start(&state->gather, call, tiling, scratch + list);
    return spreads(call) ? am__downward_start(&state->down, call, tiling) : AM_OK;
}

static bool step(struct am__collective *call, void *memory)
{
    struct hierarchical *state = memory;
    const struct am__traits *traits = call->args.traits;
    bool done = true, moved = traits->reduces && am__upward_step(&state->up, call, &done);
    if (traits->to_root)
        moved |= am__rootward_step(&state->gather, call, &state->up, &done);
    if (spreads(call))
        moved |= am__downward_step(&state->down, call, &done);
    if (!traits->reduces) {
        moved |= am__copy_chunk(call->link, &state->own.transfer, &state->own.source,
                                state->tiling.bytes);
        done &= !am__bytes_left(&state->own.transfer);
    }
    call->done = done;
    return moved;
}

const struct am__algorithm am__hierarchical = {start, step, sizeof(struct hierarchical),
                                               .zero_copy = true};
