/* Scan by recursive doubling, in log2 N steps of S bytes. In step k the ranks form aligned blocks
 * of 2^k, and each exchanges its block's total with its partner in the neighbouring block. A rank
 * puts each lower block's total in front of its prefix, smallest block first. That is the fixed
 * tree over the ranks up to this one. A total that no higher rank needs is not made.
 *
 * The vector is taken one tile at a time, which bounds the scratch memory. */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"

struct scan {
    struct am__reduction reduction;
    size_t most, first, count; /* elements: of any tile, and those of the tile at hand */
    int distance;              /* to the partner of the step at hand */
    bool has_prefix;
    struct am__chunk_transfer sending, receiving;
    char *input, *total, *prefix, *received, *spare;
};

static bool is_exclusive(const struct am__collective *call)
{
    return call->task->call.kind == AM_EXCLUSIVE_SCAN;
}

/* Whether there are ranks above the two blocks of the step at hand. */
static bool needs_total(const struct am__collective *call, const struct scan *state)
{
    return (call->link->rank | (2 * state->distance - 1)) + 1 < call->link->size;
}

/* The reduction of a single input is a copy of it, so the first step passes that on unchanged. */
static bool moves_inputs(const struct scan *state)
{
    return state->distance == 1 && state->reduction.op != AM_SCALED_SUM;
}

static void begin_step(struct am__collective *call, struct scan *state)
{
    int rank = call->link->rank, partner = rank ^ state->distance;
    bool is_lower = rank < partner, exists = partner < call->link->size;
    size_t bytes = state->count * (moves_inputs(state) ? call->args.in.width
                                                       : am__partial_width(&state->reduction));
    am__view_flat(&state->sending.view, moves_inputs(state) ? state->input : state->total, bytes);
    am__view_flat(&state->receiving.view, state->received, bytes);
    am__set_range(&state->sending, 0, exists && (is_lower || needs_total(call, state)) ? bytes : 0);
    am__set_range(&state->receiving, 0, !is_lower || needs_total(call, state) ? bytes : 0);
    if (am__bytes_left(&state->sending))
        am__count_sent(call->task, partner, bytes);
    call->task->stats.bytes_received += am__bytes_left(&state->receiving);
    call->task->stats.steps += exists;
}

static void begin_tile(struct am__collective *call, struct scan *state)
{
    size_t width = call->args.in.width;
    struct am__view in;
    am__view_of(&in, &call->args.in);
    state->count = am__min(am__input_elements(&call->args) - state->first, state->most);
    am__view_read(&in, state->first * width, state->count * width, state->input);
    am__widen(&state->reduction, call->task->call.factor, state->input, state->total, state->count);
    state->has_prefix = !is_exclusive(call);
    if (state->has_prefix)
        memcpy(state->prefix, state->total, state->count * am__partial_width(&state->reduction));
    state->distance = 1;
    begin_step(call, state);
}

static am_status start(struct am__collective *call, void *memory)
{
    struct scan *state = memory;
    const struct am__tuning *tuning = &call->link->tuning;
    *state = (struct scan){.reduction = am__reduction_of(&call->args)};
    size_t wide = am__partial_width(&state->reduction);
    size_t tile = call->link->remote ? tuning->tile : tuning->chunk;
    state->most = am__min(am__max(tile / wide, 1), am__input_elements(&call->args));
    size_t bytes = am__round_up(state->most * wide, AM__LINE);
    char **buffers[] = {&state->input, &state->total, &state->prefix, &state->received,
                        &state->spare};
    char *scratch = am__scratch(call, AM__COUNT(buffers) * bytes);
    AM__CHECK_ALLOC(scratch);
    for (size_t i = 0; i < AM__COUNT(buffers); i++)
        *buffers[i] = scratch + i * bytes;
    call->done = !state->most;
    if (!call->done)
        begin_tile(call, state);
    return AM_OK;
}

static void merge(const struct scan *state, const char *left, const char *right, char *out)
{
    am__merge(&state->reduction, (const void *[]){left, right}, 2, out, state->count);
}

static void end_step(const struct am__collective *call, struct scan *state)
{
    const char *theirs = state->received;
    bool is_lower = !(call->link->rank & state->distance);
    if (!state->receiving.end)
        return;
    if (moves_inputs(state) && !am__partials_are_plain(&state->reduction)) {
        am__widen(&state->reduction, 1, theirs, state->spare, state->count);
        theirs = state->spare;
    }
    if (needs_total(call, state))
        merge(state, is_lower ? state->total : theirs, is_lower ? theirs : state->total,
              state->total);
    if (is_lower)
        return;
    if (state->has_prefix)
        merge(state, theirs, state->prefix, state->prefix);
    else
        memcpy(state->prefix, theirs, state->count * am__partial_width(&state->reduction));
    state->has_prefix = true;
    if (call->link->rank == 1 && is_exclusive(call))
        memcpy(state->input, state->received, state->count * call->args.in.width);
}

static void store_tile(struct am__collective *call, const struct scan *state)
{
    size_t width = call->args.in.width;
    const char *result = state->prefix;
    if (!state->has_prefix) {
        am__store_identity(call, state->first * width, state->count * width);
        return;
    }
    /* The prefix of a single input is a copy of it. */
    if (call->link->rank == (is_exclusive(call) ? 1 : 0) && state->reduction.op != AM_SCALED_SUM) {
        result = state->input;
    } else if (!am__partials_are_plain(&state->reduction)) {
        am__round_partials(&state->reduction, result, state->spare, state->count);
        result = state->spare;
    }
    am__store_result(call, state->first * width, state->count * width, result);
}

static bool step(struct am__collective *call, void *memory)
{
    struct scan *state = memory;
    struct am__link *link = call->link;
    int partner = link->rank ^ state->distance;
    bool moved = am__bytes_left(&state->sending) &&
                 am__send_chunk(link, AM__COLL_DATA, partner, &state->sending, SIZE_MAX);
    if (am__bytes_left(&state->receiving))
        moved |= am__receive_chunk(link, AM__COLL_DATA, partner, &state->receiving, SIZE_MAX);
    if (am__bytes_left(&state->sending) || am__bytes_left(&state->receiving))
        return moved;
    end_step(call, state);
    if ((state->distance *= 2) < link->size) {
        begin_step(call, state);
        return true;
    }
    store_tile(call, state);
    state->first += state->count;
    call->done = state->first == am__input_elements(&call->args);
    if (!call->done)
        begin_tile(call, state);
    return true;
}

const struct am__algorithm am__doubling_scan = {start, step, .state_bytes = sizeof(struct scan)};
