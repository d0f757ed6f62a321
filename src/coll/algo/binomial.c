/* Binomial-tree reduce and broadcast, for the reductions by subtrees (coll/forest.h) whose partials
 * of one element do not fit in a chunk. In step k the ranks form aligned blocks of 2^k, and the
 * first rank of every second block sends its block's partials to the block before. Rank 0 rounds
 * the result, which goes back down the same tree. That is 2 log2 N steps of S bytes for each
 * subtree.
 *
 * Every rank gets the whole result and keeps what it needs. The vector is taken one tile at a time,
 * which bounds the scratch memory. */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"

struct binomial {
    struct am__reduction reduction;
    size_t most, first, count; /* elements: of any tile, and those of the tile at hand */
    int levels, parent_level;  /* that at which this rank sends up; `levels` on rank 0 */
    int at;                    /* up through the levels to that one, and then back down */
    int peer;
    bool sends;
    struct am__chunk_transfer transfer;
    char *held, *received, *merged; /* partials; at the end the second has the result */
    struct am__subtree *subtrees;   /* of the two blocks of a step */
    struct am__term *terms;
    int counts[2];
    uint16_t block_of[]; /* by rank */
};

/* Sets the counts of a rank's block and its neighbour, and returns the highest of any block. */
static int count_subtrees(const struct am__collective *call, struct binomial *state, int level,
                          struct am__groups *pair)
{
    int size = call->link->size, first = call->link->rank >> level & ~1;
    for (int rank = 0; rank < size; rank++)
        state->block_of[rank] = (uint16_t)(rank >> level);
    *pair = (struct am__groups){&call->forest.runs, state->block_of, first,
                                (first + 1) << level < size ? 2 : 1};
    state->counts[1] = 0;
    return am__count_subtrees(pair, size, state->counts);
}

static size_t partial_bytes(const struct binomial *state)
{
    return state->count * am__partial_width(&state->reduction);
}

static bool goes_up(const struct binomial *state)
{
    return state->at <= state->parent_level;
}

static void begin_step(struct am__collective *call, struct binomial *state)
{
    bool up = goes_up(state);
    int level = up ? state->at : 2 * state->parent_level + 1 - state->at;
    size_t bytes = state->count * call->args.in.width;
    state->peer = call->link->rank ^ 1 << level;
    state->sends = up == (level == state->parent_level);
    if (up) {
        struct am__groups pair;
        count_subtrees(call, state, level, &pair);
        am__list_subtrees(&pair, state->subtrees);
        bytes = partial_bytes(state) * (size_t)state->counts[1];
    }
    bytes = state->peer < call->link->size ? bytes : 0;
    am__view_flat(&state->transfer.view, up && state->sends ? state->held : state->received, bytes);
    am__set_range(&state->transfer, 0, bytes);
    call->task->stats.steps += bytes > 0;
    if (bytes && state->sends)
        am__count_sent(call->task, state->peer, bytes);
    else
        call->task->stats.bytes_received += bytes;
}

static void begin_tile(struct am__collective *call, struct binomial *state)
{
    state->count = am__min(am__input_elements(&call->args) - state->first, state->most);
    am__make_partials(call, &call->args.in, state->first * call->args.in.width, state->count,
                      state->held);
    state->at = 0;
    begin_step(call, state);
}

static am_status start(struct am__collective *call, void *memory)
{
    struct binomial *state = memory;
    int rank = call->link->rank;
    size_t subtrees = 1; /* of any block */
    state->reduction = am__reduction_of(&call->args);
    for (state->levels = 0; 1 << state->levels < call->link->size; state->levels++)
        subtrees = am__max(
            subtrees, (size_t)count_subtrees(call, state, state->levels, &(struct am__groups){0}));
    state->parent_level = rank ? __builtin_ctz((unsigned)rank) : state->levels;
    size_t each = subtrees * am__partial_width(&state->reduction);
    state->most =
        am__min(am__max(call->link->tuning.tile / each, 1), am__input_elements(&call->args));
    size_t bytes = am__round_up(state->most * each, AM__LINE);
    state->held = am__scratch(
        call, 3 * bytes + 2 * subtrees * (sizeof *state->terms + sizeof *state->subtrees));
    AM__CHECK_ALLOC(state->held);
    state->received = state->held + bytes;
    state->merged = state->received + bytes;
    state->terms = (struct am__term *)(state->merged + bytes);
    state->subtrees = (struct am__subtree *)(state->terms + 2 * subtrees);
    state->first = 0;
    call->done = !state->most;
    if (!call->done)
        begin_tile(call, state);
    return AM_OK;
}

static void merge_received(struct binomial *state)
{
    struct am__terms terms = {state->terms, state->counts[0] + state->counts[1], false};
    for (int i = 0; i < terms.count; i++) {
        const struct am__subtree *subtree = &state->subtrees[i];
        const char *partials = subtree->child ? state->received : state->held;
        state->terms[i] =
            (struct am__term){subtree->first, subtree->leaves,
                              partials + (size_t)subtree->index * partial_bytes(state), 1};
    }
    char *merged = state->merged;
    for (char *partial = merged; terms.count; partial += partial_bytes(state))
        am__reduce_subtree(&state->reduction, am__take_subtree(&terms, &state->reduction), partial,
                           state->count);
    state->merged = state->held;
    state->held = merged;
}

static bool step(struct am__collective *call, void *memory)
{
    struct binomial *state = memory;
    size_t width = call->args.in.width;
    bool moved = am__bytes_left(&state->transfer) &&
                 (state->sends ? am__send_chunk : am__receive_chunk)(
                     call->link, AM__COLL_DATA, state->peer, &state->transfer, SIZE_MAX);
    if (am__bytes_left(&state->transfer))
        return moved;
    if (goes_up(state) && !state->sends && state->transfer.end)
        merge_received(state);
    if (state->at == state->levels && call->link->rank == 0)
        am__round_partials(&state->reduction, state->held, state->received, state->count);
    if (++state->at <= 2 * state->parent_level + 1) {
        begin_step(call, state);
        return true;
    }
    am__store_result(call, state->first * width, state->count * width, state->received);
    state->first += state->count;
    call->done = state->first == am__input_elements(&call->args);
    if (!call->done)
        begin_tile(call, state);
    return true;
}

const struct am__algorithm am__binomial = {start, step, sizeof(struct binomial),
                                           .bytes_per_rank = sizeof(uint16_t)};
