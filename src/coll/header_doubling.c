#include "coll/header_doubling.h"

#include <stdlib.h>

bool am__make_room(struct am__link *link, struct am__bundle_buffer *buffer, size_t bytes)
{
    if (AM__LIKELY(bytes <= buffer->room))
        return true;
    free(buffer->bundle);
    buffer->bundle = malloc(bytes);
    buffer->room = buffer->bundle ? bytes : 0;
    return buffer->bundle || am__fail_out_of_memory(link);
}

static int leader_of(const struct am__teams *teams, int host)
{
    return host == AM__NOBODY ? AM__NOBODY : teams->at[teams->host_level][host].leader;
}

void am__doubling_init(struct am__header_doubling *state, struct am__link *link)
{
    const struct am__teams *teams = link->teams;
    *state = (struct am__header_doubling){.link = link};
    state->count = am__doubling(state->steps, teams->hosts, teams->own_host);
    for (struct am__doubling_step *step = state->steps; step < state->steps + state->count; step++)
        *step = (struct am__doubling_step){leader_of(teams, step->to), leader_of(teams, step->from),
                                           step->final};
}

void am__doubling_release(struct am__header_doubling *state)
{
    free(state->held.bundle);
    free(state->incoming.bundle);
    free(state->joined.bundle);
}

static void begin_step(struct am__header_doubling *state, int index)
{
    const struct am__link *link = state->link;
    const struct am__doubling_step *step = &state->steps[index];
    const struct am__bundle *held = state->held.bundle;
    size_t longest_header = link->tuning.slot_bytes[AM__HEADERS] + AM__LARGEST_INLINE;
    state->at = index;
    am__view_flat(&state->sending.view, held, held->bytes);
    am__set_range(&state->sending, 0, step->to == AM__NOBODY ? 0 : held->bytes);
    am__set_range(&state->receiving, 0,
                  step->from == AM__NOBODY ? 0 : (size_t)link->size * (AM__LINE + longest_header));
}

void am__doubling_start(struct am__header_doubling *state)
{
    state->received = 0;
    begin_step(state, 0);
}

/* A bundle begins with its length, which tells where the transfer ends. */
static bool read_length(struct am__header_doubling *state, int peer)
{
    struct am__link *link = state->link;
    size_t bytes;
    struct am__bundle front = {0};
    const char *chunk = am__peek_chunk(link, AM__COLL_DATA, peer, &state->receiving, &bytes);
    if (!chunk)
        return false;
    if (bytes >= sizeof front)
        memcpy(&front, chunk, sizeof front);
    if (front.bytes < sizeof front || front.bytes > state->receiving.end)
        return am__fail_garbled(link, peer);
    if (!am__make_room(link, &state->incoming, front.bytes))
        return false;
    state->receiving.end = front.bytes;
    am__view_flat(&state->receiving.view, state->incoming.bundle, front.bytes);
    return true;
}

static void swap(struct am__bundle_buffer *one, struct am__bundle_buffer *other)
{
    struct am__bundle_buffer first = *one;
    *one = *other;
    *other = first;
}

static bool take_incoming(struct am__header_doubling *state, const struct am__doubling_step *step,
                          struct am__term *terms, const struct am__inline_reduction *inlined)
{
    struct am__link *link = state->link;
    const struct am__bundle *both[] = {state->held.bundle, state->incoming.bundle};
    AM__ASSUME(both[1]); /* a transfer has filled it */
    uint64_t word = am__join_words(both[0]->word, both[1]->word);
    if (word != AM__MISMATCHED && (!am__bundle_is_sound(both[1], link->size, inlined) ||
                                   (step->final && word != both[1]->word)))
        return am__fail_garbled(link, step->from);
    if (step->final && word != AM__MISMATCHED) {
        swap(&state->held, &state->incoming);
        return true;
    }
    if (!am__make_room(link, &state->joined, (size_t)both[0]->bytes + both[1]->bytes))
        return false;
    if (!am__bundle_join(state->joined.bundle, both, 2, terms, inlined))
        return am__fail_garbled(link, step->from);
    swap(&state->held, &state->joined);
    return true;
}

static size_t partials_in(const struct am__chunk_transfer *transfer,
                          const struct am__inline_reduction *inlined)
{
    size_t bytes = inlined->count ? inlined->count * am__partial_width(&inlined->reduction) : 0;
    return transfer->end
               ? (transfer->end - sizeof(struct am__bundle)) / am__record_bytes(bytes) * bytes
               : 0;
}

bool am__doubling_step(struct am__header_doubling *state, struct am__term *terms,
                       const struct am__inline_reduction *inlined)
{
    struct am__chunk_transfer *out = &state->sending, *in = &state->receiving;
    bool moved = false;
    for (; state->at < state->count; begin_step(state, state->at + 1), moved = true) {
        const struct am__doubling_step *step = &state->steps[state->at];
        if (am__bytes_left(out))
            moved |= am__send_chunk(state->link, AM__COLL_DATA, step->to, out, SIZE_MAX);
        if (am__bytes_left(in) && (in->at || read_length(state, step->from)))
            moved |= am__receive_chunk(state->link, AM__COLL_DATA, step->from, in, SIZE_MAX);
        if (am__bytes_left(out) || am__bytes_left(in) ||
            (step->from != AM__NOBODY && !take_incoming(state, step, terms, inlined)))
            return moved;
        state->sent[state->at] = partials_in(out, inlined);
        state->received += partials_in(in, inlined);
    }
    return moved;
}
