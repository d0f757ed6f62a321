/* Reductions between hosts, where only partials travel: a small one with the headers, and a long
 * one by halving, a segment at a time. Every rank gets the whole result, and keeps what it needs.
 */
#include <stdlib.h>

#include "coll/header_exchange.h"
#include "coll/spanning.h"
#include "reduce/partial.h"

enum { CUT_ELEMENTS = 16 };

static size_t elements_of(const struct am__coll_args *args)
{
    return args->in.bytes / args->in.width;
}

static void lift_input(struct am__engine *all, size_t first, size_t count, char *partial)
{
    const struct am__reduction *reduction = &all->spanning->reduction;
    const struct am__view *in = &all->spanning->halving.in;
    size_t width = all->args.in.width, wide = am__partial_width(reduction);
    if (am__partials_are_plain(reduction)) {
        am__view_read(in, first * width, count * width, partial);
        return;
    }
    char *bounce = all->bounce;
    for (size_t done = 0, part; done < count; done += part) {
        size_t offset = (first + done) * width;
        part = in->ndim ? am__min(count - done, am__bounce_bytes(in) / width) : count;
        if (in->ndim)
            am__view_read(in, offset, part * width, bounce);
        am__widen(reduction, all->task->call.factor, in->ndim ? bounce : in->base + offset,
                  partial + done * wide, part);
    }
}

/* Writes this rank's part of a range of the whole result. */
static void keep(struct am__engine *all, size_t offset, size_t bytes, const char *result)
{
    const struct am__coll_args *args = &all->args;
    const struct am__view *out = &all->spanning->halving.out;
    if (!args->has_out || !out->bytes)
        return;
    size_t row = args->in.bytes;
    am_range kept = {0, row};
    if (args->traits->scatters) {
        size_t step = args->in.width;
        for (int d = args->scatter_dim + 1; d < args->in.ndim; d++)
            step *= args->in.shape[d];
        row = args->in.shape[args->scatter_dim] * step;
        kept = (am_range){args->scatters[args->rank].start * step,
                          args->scatters[args->rank].length * step};
    }
    for (size_t index = offset / row; index * row < offset + bytes; index++) {
        size_t first = index * row + kept.start, start = am__max(first, offset);
        size_t end = am__min(first + kept.length, offset + bytes);
        if (start < end)
            am__view_write(out, index * kept.length + start - first, end - start,
                           result + start - offset);
    }
}

void am__announce_partial(struct am__engine *all, struct am__header *header)
{
    const struct am__coll_args *args = &all->args;
    struct am__spanning *spanning = all->spanning;
    spanning->reduction = (struct am__reduction){args->agreed.dtype, args->op, args->size, NULL};
    am__view_of(&spanning->halving.in, &args->in);
    if (args->has_out)
        am__view_of(&spanning->halving.out, &args->out);
    size_t wide = am__partial_width(&spanning->reduction), count = elements_of(args);
    bool rides = count <= all->link->tuning.remote_inline_bytes / wide;
    if (rides)
        lift_input(all, 0, count, (char *)header + sizeof header->word);
    if (am__device_failed(args))
        return;
    all->flags = AM__MERGES | (rides ? AM__INLINED : 0);
    header->word = args->signature | all->flags;
    am__open_round(all, sizeof header->word + (rides ? count * wide : 0));
}

am_status am__finish_doubling(struct am__engine *all)
{
    const struct am__reduction *reduction = &all->spanning->reduction;
    struct am__meeting *meeting = &all->spanning->meeting;
    const struct am__header *header = all->peers[0].header;
    const char *result = (const char *)header + sizeof header->word;
    size_t count = elements_of(&all->args);
    if (header != all->peers[all->args.size - 1].header ||
        am__slot_bytes(header) != sizeof header->word + count * am__partial_width(reduction))
        return am__fail(AM_ERR_FORMAT, "the ranks' partials are garbled");
    if (!am__partials_are_plain(reduction)) {
        am__round_partials(reduction, result, meeting->incoming.buffer, count);
        result = meeting->incoming.buffer;
    }
    keep(all, 0, all->args.in.bytes, result);
    return AM_OK;
}

static bool result_lies_in_output(const struct am__coll_args *args)
{
    return args->has_out && !args->traits->scatters && args->out.dense;
}

static void begin_segment(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    const struct am__reduction *reduction = &all->spanning->reduction;
    struct am__halving *state = &all->spanning->halving;
    size_t segment = all->link->tuning.segment, offset = state->done * args->in.width;
    bool plain = am__partials_are_plain(reduction);
    state->count = am__min(elements_of(args) - state->done, segment / am__partial_width(reduction));
    state->at = 0;
    state->result = result_lies_in_output(args) ? args->out.base + offset : state->scratch;
    state->merged = plain ? state->result : state->scratch + segment;
    state->relayed = state->scratch + 2 * segment;
    state->own = plain && args->in.dense ? args->in.base + offset : state->merged;
    if (!plain || !args->in.dense)
        lift_input(all, state->done, state->count, state->merged);
}

static size_t element_at(const struct am__halving *state, int unit)
{
    if (unit == state->pattern.units)
        return state->count;
    return state->count * (size_t)unit / (size_t)state->pattern.units / CUT_ELEMENTS * CUT_ELEMENTS;
}

static am_range bytes_of(const struct am__halving *state, struct am__stretch stretch, size_t width)
{
    size_t start = element_at(state, stretch.first);
    return (am_range){start * width,
                      (element_at(state, stretch.first + stretch.count) - start) * width};
}

/* One side of a turn: bytes of a buffer, to or from a peer. */
struct leg {
    int peer;
    am_range range;
};

static bool send_chunk(struct am__engine *all, struct leg leg, const char *buffer)
{
    struct am__halving *state = &all->spanning->halving;
    if (state->sent == leg.range.length)
        return false;
    size_t bytes = am__min(leg.range.length - state->sent, am__chunk_to(all->link, leg.peer));
    if (!am__send(all->link, AM__COLL_DATA, leg.peer, buffer + leg.range.start + state->sent,
                  bytes))
        return false;
    state->sent += bytes;
    am__count_sent(all->task, leg.peer, bytes);
    return true;
}

/* Copies to `buffer`, or without one merges into this rank's partial. */
static bool receive_chunk(struct am__engine *all, struct leg leg, char *buffer)
{
    const struct am__reduction *reduction = &all->spanning->reduction;
    struct am__halving *state = &all->spanning->halving;
    size_t missing = leg.range.length - state->received, at = leg.range.start + state->received;
    const void *slot = missing ? am__peek(all->link, AM__COLL_DATA, leg.peer) : NULL;
    if (!slot)
        return false;
    size_t bytes = am__min(am__peeked_bytes(all->link, AM__COLL_DATA, leg.peer), missing);
    if (buffer)
        memcpy(buffer + at, slot, bytes);
    else
        am__merge(reduction, state->own + at, slot, state->merged + at,
                  bytes / am__partial_width(reduction));
    am__release(all->link, AM__COLL_DATA, leg.peer);
    state->received += bytes;
    all->task->stats.bytes_received += bytes;
    return true;
}

/* Returns whether the turn is over. */
static bool exchange(struct am__engine *all, struct leg out, const char *source, struct leg in,
                     char *target, bool *moved)
{
    struct am__halving *state = &all->spanning->halving;
    *moved |= send_chunk(all, out, source);
    *moved |= receive_chunk(all, in, target);
    if (state->sent < out.range.length || state->received < in.range.length)
        return false;
    all->task->stats.steps += state->sent || state->received;
    state->sent = state->received = 0;
    return true;
}

static bool climb(struct am__engine *all, const struct am__turn *turn, bool *moved)
{
    const struct am__reduction *reduction = &all->spanning->reduction;
    struct am__halving *state = &all->spanning->halving;
    size_t wide = am__partial_width(reduction);
    struct leg out = {turn->to, bytes_of(state, turn->sent, wide)};
    struct leg in = {turn->from, bytes_of(state, turn->received, wide)};
    size_t at = in.range.start;
    if (turn->deed == AM__RELAY)
        return exchange(all, out, state->relayed, in, state->relayed, moved);
    if (turn->deed == AM__COMBINE)
        am__merge(reduction, state->own + at, state->relayed + at, state->merged + at,
                  in.range.length / wide);
    else if (!exchange(all, out, state->own, in, NULL, moved))
        return false;
    if (turn->received.count)
        state->own = state->merged;
    return true;
}

static void turn_around(struct am__engine *all)
{
    const struct am__reduction *reduction = &all->spanning->reduction;
    const struct am__halving *state = &all->spanning->halving;
    am_range own = bytes_of(state, state->pattern.result, 1);
    if (!am__partials_are_plain(reduction))
        am__round_partials(reduction, state->merged + own.start * am__partial_width(reduction),
                           state->result + own.start * all->args.in.width, own.length);
}

static bool descend(struct am__engine *all, const struct am__turn *turn, bool *moved)
{
    struct am__halving *state = &all->spanning->halving;
    struct leg out = {turn->from, bytes_of(state, turn->received, all->args.in.width)};
    struct leg in = {turn->to, bytes_of(state, turn->sent, all->args.in.width)};
    return turn->deed == AM__COMBINE || exchange(all, out, state->result, in, state->result, moved);
}

static bool step(struct am__engine *all)
{
    struct am__halving *state = &all->spanning->halving;
    const struct am__turn *turns = state->pattern.turns;
    int count = state->pattern.count;
    bool moved = false;
    for (; state->at < 2 * count; moved = true) {
        if (state->at < count ? !climb(all, &turns[state->at], &moved)
                              : !descend(all, &turns[2 * count - 1 - state->at], &moved))
            return moved;
        if (++state->at == count)
            turn_around(all);
    }
    size_t width = all->args.in.width;
    if (!result_lies_in_output(&all->args))
        keep(all, state->done * width, state->count * width, state->result);
    state->done += state->count;
    if (state->done < elements_of(&all->args))
        begin_segment(all);
    else
        all->open_flows = 0;
    return true;
}

am_status am__start_halving(struct am__engine *all)
{
    struct am__halving *state = &all->spanning->halving;
    if (!state->scratch &&
        !(state->scratch = aligned_alloc(AM__LINE, 3 * all->link->tuning.segment)))
        return am__fail(AM_ERR_MEMORY, "out of memory");
    all->task->stats.algorithm = "halving";
    all->step = step;
    all->open_flows = 1;
    state->done = state->sent = state->received = 0;
    begin_segment(all);
    return AM_OK;
}
