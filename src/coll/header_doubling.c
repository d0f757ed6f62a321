#include "coll/header_doubling.h"

#include <stdlib.h>

#include "coll/header_batch.h"
#include "topo/doubling.h"
#include "transport/remote.h"

struct am__header_doubling {
    struct am__link *link;
    struct am__doubling_step steps[AM__MOST_STEPS];
    int count, at;
    size_t largest_header;
    struct am__batch held, incoming;
    struct am__chunk_transfer sending, receiving; /* in the step at hand */
    struct am__reduction partials;                /* its op is 0 if the headers carry none */
};

struct am__header_doubling *am__header_doubling_create(struct am__link *link)
{
    struct am__header_doubling *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->link = link;
    state->count = am__doubling(state->steps, link->remote->peers, link->size, link->rank);
    state->largest_header = link->tuning.slot_bytes[AM__HEADERS] + link->tuning.remote_inline_bytes;
    /* The two batches change places, and either must hold this rank's own header. */
    size_t room = AM__LINE + state->largest_header;
    if (am__batch_reserve(&state->held, room) && am__batch_reserve(&state->incoming, room))
        return state;
    am__header_doubling_destroy(state);
    return NULL;
}

void am__header_doubling_destroy(struct am__header_doubling *state)
{
    if (!state)
        return;
    free(state->held.buffer);
    free(state->incoming.buffer);
    free(state);
}

struct am__header *am__header_doubling_slot(const struct am__header_doubling *state)
{
    return am__batch_first(&state->held);
}

static void begin_step(struct am__header_doubling *state, int index)
{
    const struct am__doubling_step *step = &state->steps[index];
    size_t longest = (size_t)state->link->size * (AM__LINE + state->largest_header);
    state->at = index;
    am__view_flat(&state->sending.view, state->held.buffer, state->held.bytes);
    am__set_range(&state->sending, 0, step->to == AM__NOBODY ? 0 : state->held.bytes);
    am__set_range(&state->receiving, 0, step->from == AM__NOBODY ? 0 : longest);
}

void am__header_doubling_start(struct am__header_doubling *state, size_t header_bytes,
                               const struct am__reduction *partials)
{
    am__batch_of_one(&state->held, 1, header_bytes);
    state->partials = partials ? *partials : (struct am__reduction){0};
    am__mark_entered(state->link);
    begin_step(state, 0);
}

/* A batch begins with its length, which tells where the transfer ends. */
static bool read_length(struct am__header_doubling *state, int peer)
{
    struct am__link *link = state->link;
    size_t bytes;
    uint64_t total = 0;
    const char *chunk = am__peek_chunk(link, AM__COLL_DATA, peer, &state->receiving, &bytes);
    if (!chunk)
        return false;
    if (bytes >= sizeof total)
        memcpy(&total, chunk, sizeof total);
    if (total < sizeof total || total > state->receiving.end)
        return am__fail_garbled(link, peer);
    if (!am__batch_reserve(&state->incoming, total))
        return am__fail_out_of_memory(link);
    state->incoming.bytes = state->receiving.end = total;
    am__view_flat(&state->receiving.view, state->incoming.buffer, total);
    return true;
}

static bool merge_incoming(struct am__header_doubling *state, const struct am__doubling_step *step)
{
    struct am__link *link = state->link;
    int room = link->size - (step->final ? 0 : am__batch_ranks(&state->held, link->size));
    if (!am__batch_ranks(&state->incoming, room))
        return am__fail_garbled(link, step->from);
    if (step->final) {
        struct am__batch whole = state->incoming;
        state->incoming = state->held;
        state->held = whole;
        return true;
    }
    return am__batch_merge(&state->held, &state->incoming, step->from < link->rank,
                           state->partials.op ? &state->partials : NULL) ||
           am__fail_out_of_memory(link);
}

static void count_step(const struct am__header_doubling *state,
                       const struct am__doubling_step *step, struct am__task *task)
{
    task->stats.steps++;
    if (!state->partials.op)
        return;
    size_t bytes = am__slot_bytes(am__batch_first(&state->held)) - sizeof(uint64_t);
    if (step->to != AM__NOBODY)
        am__count_sent(task, step->to, bytes);
    task->stats.bytes_received += step->from == AM__NOBODY ? 0 : bytes;
}

static void point_at_headers(struct am__header_exchange *exchange, const struct am__batch *batch)
{
    for (const struct am__record *record = NULL; (record = am__batch_next(batch, record));)
        for (uint32_t i = 0; i < record->ranks; i++)
            exchange->headers[exchange->arrived++] = (const struct am__header *)(record + 1);
    if (exchange->arrived < exchange->link->size) {
        exchange->arrived = 0;
        am__fail_garbled(exchange->link, am__next_rank(exchange->link, exchange->link->rank));
    }
}

bool am__header_doubling_step(struct am__header_exchange *exchange, struct am__task *task)
{
    struct am__header_doubling *state = exchange->doubling;
    struct am__chunk_transfer *out = &state->sending, *in = &state->receiving;
    bool moved = false;
    for (; state->at < state->count; begin_step(state, state->at + 1), moved = true) {
        const struct am__doubling_step *step = &state->steps[state->at];
        if (am__bytes_left(out))
            moved |= am__send_chunk(state->link, AM__COLL_DATA, step->to, out, SIZE_MAX);
        if (am__bytes_left(in) && (in->at || read_length(state, step->from)))
            moved |= am__receive_chunk(state->link, AM__COLL_DATA, step->from, in, SIZE_MAX);
        if (am__bytes_left(out) || am__bytes_left(in) ||
            (step->from != AM__NOBODY && !merge_incoming(state, step)))
            return moved;
        count_step(state, step, task);
    }
    point_at_headers(exchange, &state->held);
    return true;
}
