/* Rabenseifner's algorithm, for long reductions between hosts: a reduce-scatter by recursive
 * halving, and then an all-gather by recursive doubling along the same steps backwards. For N a
 * power of two that is 2 log2 N steps, in which a rank sends 2 S (N - 1) / N bytes. topo/halving.h
 * has the pattern for any N.
 *
 * Partials travel up, and rounded results come back. Every rank gets the whole result and keeps
 * what it needs. The vector is taken one tile at a time, which bounds the scratch memory. */
#include "coll/algo/algorithms.h"
#include "coll/partials.h"
#include "topo/halving.h"

struct rabenseifner {
    struct am__halving_pattern pattern;
    struct am__reduction reduction;
    size_t first, count; /* the elements of the tile at hand */
    int at;              /* up through the pattern's steps, and then back down */
    struct am__chunk_transfer sending, receiving;
    const char *own; /* this rank's partials: the input itself until something is merged */
    char *merged, *relayed, *result;
    _Alignas(AM__LINE) char scratch[3][AM__LARGEST_TILE]; /* a tile for each of those three */
};

static size_t element_at(const struct rabenseifner *state, int unit)
{
    if (unit == state->pattern.units)
        return state->count;
    return state->count * (size_t)unit / (size_t)state->pattern.units / AM__GRAIN * AM__GRAIN;
}

static void set_span(const struct rabenseifner *state, struct am__chunk_transfer *transfer,
                     const char *buffer, struct am__span span, size_t width)
{
    size_t start = element_at(state, span.first), end = element_at(state, span.first + span.count);
    am__view_flat(&transfer->view, buffer, state->count * width);
    am__set_range(transfer, start * width, (end - start) * width);
}

static bool is_halving(const struct rabenseifner *state)
{
    return state->at < state->pattern.count;
}

static const struct am__halving_step *step_at_hand(const struct rabenseifner *state)
{
    return &state->pattern
                .steps[is_halving(state) ? state->at : 2 * state->pattern.count - 1 - state->at];
}

static void begin_step(const struct am__collective *call, struct rabenseifner *state)
{
    const struct am__halving_step *step = step_at_hand(state);
    if (is_halving(state)) {
        size_t wide = am__partial_width(&state->reduction);
        const char *source = step->kind == AM__FORWARD ? state->relayed : state->own;
        set_span(state, &state->sending, source, step->sent, wide);
        set_span(state, &state->receiving, state->relayed, step->received, wide);
    } else {
        size_t width = step->kind == AM__COMBINE ? 0 : call->args.in.width;
        set_span(state, &state->sending, state->result, step->received, width);
        set_span(state, &state->receiving, state->result, step->sent, width);
    }
}

static bool result_lies_in_output(const struct am__coll_args *args)
{
    return args->has_out && !args->traits->scatters && args->out.dense;
}

static void begin_tile(struct am__collective *call, struct rabenseifner *state)
{
    const struct am__coll_args *args = &call->args;
    size_t tile = call->link->tuning.tile, offset = state->first * args->in.width;
    bool plain = am__partials_are_plain(&state->reduction);
    state->count = am__min(am__input_elements(args) - state->first,
                           tile / am__partial_width(&state->reduction));
    state->result = result_lies_in_output(args) ? args->out.base + offset : state->scratch[0];
    state->merged = plain ? state->result : state->scratch[1];
    state->relayed = state->scratch[2];
    state->own = plain && args->in.dense ? args->in.base + offset : state->merged;
    if (!plain || !args->in.dense)
        am__widen_input(call, state->first, state->count, state->merged);
    state->at = 0;
    begin_step(call, state);
}

static am_status start(struct am__collective *call, void *memory)
{
    struct rabenseifner *state = memory;
    am__halving(&state->pattern, call->link->size, call->link->rank);
    state->reduction = am__reduction_of(&call->args);
    state->first = 0;
    call->done = !call->args.in.bytes;
    if (!call->done)
        begin_tile(call, state);
    return AM_OK;
}

/* Merges another rank's partials with this one's, at the receiving transfer's position. */
static void merge(struct rabenseifner *state, const char *partials, size_t bytes)
{
    size_t at = state->receiving.at;
    am__merge(&state->reduction, (const void *[]){state->own + at, partials}, 2, state->merged + at,
              bytes / am__partial_width(&state->reduction));
}

static void merge_chunk(struct am__link *link, struct rabenseifner *state, int peer)
{
    size_t bytes;
    const char *chunk = am__peek_chunk(link, AM__COLL_DATA, peer, &state->receiving, &bytes);
    if (chunk) {
        merge(state, chunk, bytes);
        am__release_chunk(link, AM__COLL_DATA, peer, &state->receiving, bytes);
    }
}

/* Moves a chunk each way. Returns whether the step is over. */
static bool advance_step(struct am__collective *call, struct rabenseifner *state, bool *moved)
{
    const struct am__halving_step *step = step_at_hand(state);
    struct am__chunk_transfer *out = &state->sending, *in = &state->receiving;
    bool up = is_halving(state), merges = up && step->kind != AM__FORWARD;
    int to = up ? step->to : step->from, from = up ? step->from : step->to;
    size_t sent = out->at, received = in->at;
    if (merges && step->kind == AM__COMBINE) {
        merge(state, state->relayed + in->at, am__bytes_left(in));
    } else {
        if (am__bytes_left(out) && am__send_chunk(call->link, AM__COLL_DATA, to, out, SIZE_MAX))
            am__count_sent(call->task, to, out->at - sent);
        if (merges)
            merge_chunk(call->link, state, from);
        else
            am__receive_chunk(call->link, AM__COLL_DATA, from, in, SIZE_MAX);
        call->task->stats.bytes_received += in->at - received;
        *moved |= out->at > sent || in->at > received;
        if (am__bytes_left(out) || am__bytes_left(in))
            return false;
        call->task->stats.steps += out->chunks || in->chunks;
    }
    if (merges && step->received.count)
        state->own = state->merged;
    return true;
}

static void round_own_span(const struct am__collective *call, struct rabenseifner *state)
{
    struct am__span span = state->pattern.result;
    size_t first = element_at(state, span.first);
    if (!am__partials_are_plain(&state->reduction))
        am__round_partials(&state->reduction,
                           state->merged + first * am__partial_width(&state->reduction),
                           state->result + first * call->args.in.width,
                           element_at(state, span.first + span.count) - first);
}

static bool step(struct am__collective *call, void *memory)
{
    struct rabenseifner *state = memory;
    for (bool moved = false;; moved = true) {
        if (!advance_step(call, state, &moved))
            return moved;
        if (++state->at == state->pattern.count)
            round_own_span(call, state);
        if (state->at == 2 * state->pattern.count)
            break;
        begin_step(call, state);
    }
    size_t width = call->args.in.width;
    if (!result_lies_in_output(&call->args))
        am__store_result(call, state->first * width, state->count * width, state->result);
    state->first += state->count;
    call->done = state->first == am__input_elements(&call->args);
    if (!call->done)
        begin_tile(call, state);
    return true;
}

const struct am__algorithm am__rabenseifner = {start, step,
                                               .state_bytes = sizeof(struct rabenseifner)};
