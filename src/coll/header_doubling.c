#include "coll/header_doubling.h"

#include <stdlib.h>

#include "coll/header_batch.h"
#include "topo/doubling.h"
#include "transport/chunk_transfer.h"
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
    struct am__header_doubling *doubling = calloc(1, sizeof *doubling);
    if (!doubling)
        return NULL;
    doubling->link = link;
    doubling->count = am__doubling(doubling->steps, link->remote->peers, link->size, link->rank);
    doubling->largest_header =
        link->tuning.slot_bytes[AM__HEADERS] + link->tuning.remote_inline_bytes;
    /* The two batches change places, and either must hold this rank's own header. */
    size_t room = AM__LINE + doubling->largest_header;
    if (am__batch_reserve(&doubling->held, room) && am__batch_reserve(&doubling->incoming, room))
        return doubling;
    am__header_doubling_destroy(doubling);
    return NULL;
}

void am__header_doubling_destroy(struct am__header_doubling *doubling)
{
    if (!doubling)
        return;
    free(doubling->held.buffer);
    free(doubling->incoming.buffer);
    free(doubling);
}

struct am__header *am__header_doubling_slot(const struct am__header_doubling *doubling)
{
    return am__batch_first(&doubling->held);
}

static void begin_step(struct am__header_doubling *doubling, int index)
{
    const struct am__doubling_step *step = &doubling->steps[index];
    size_t longest = (size_t)doubling->link->size * (AM__LINE + doubling->largest_header);
    doubling->at = index;
    am__view_flat(&doubling->sending.view, doubling->held.buffer, doubling->held.bytes);
    am__set_range(&doubling->sending, 0, step->to == AM__NOBODY ? 0 : doubling->held.bytes);
    am__set_range(&doubling->receiving, 0, step->from == AM__NOBODY ? 0 : longest);
}

void am__header_doubling_start(struct am__header_doubling *doubling, size_t header_bytes,
                               const struct am__reduction *partials)
{
    am__batch_of_one(&doubling->held, 1, header_bytes);
    doubling->partials = partials ? *partials : (struct am__reduction){0};
    am__mark_entered(doubling->link);
    begin_step(doubling, 0);
}

/* A batch begins with its length, which tells where the transfer ends. */
static bool read_length(struct am__header_doubling *doubling, int peer)
{
    struct am__link *link = doubling->link;
    size_t bytes;
    uint64_t total = 0;
    const char *chunk = am__peek_chunk(link, AM__COLL_DATA, peer, &doubling->receiving, &bytes);
    if (!chunk)
        return false;
    if (bytes >= sizeof total)
        memcpy(&total, chunk, sizeof total);
    if (total < sizeof total || total > doubling->receiving.end)
        return am__fail_garbled(link, peer);
    if (!am__batch_reserve(&doubling->incoming, total))
        return am__fail_out_of_memory(link);
    doubling->incoming.bytes = doubling->receiving.end = total;
    am__view_flat(&doubling->receiving.view, doubling->incoming.buffer, total);
    return true;
}

static bool merge_incoming(struct am__header_doubling *doubling,
                           const struct am__doubling_step *step)
{
    struct am__link *link = doubling->link;
    int room = link->size - (step->final ? 0 : am__batch_ranks(&doubling->held, link->size));
    if (!am__batch_ranks(&doubling->incoming, room))
        return am__fail_garbled(link, step->from);
    if (step->final) {
        struct am__batch whole = doubling->incoming;
        doubling->incoming = doubling->held;
        doubling->held = whole;
        return true;
    }
    return am__batch_merge(&doubling->held, &doubling->incoming, step->from < link->rank,
                           doubling->partials.op ? &doubling->partials : NULL) ||
           am__fail_out_of_memory(link);
}

static void count_step(const struct am__header_doubling *doubling,
                       const struct am__doubling_step *step, struct am__task *task)
{
    task->stats.steps++;
    if (!doubling->partials.op)
        return;
    size_t bytes = am__slot_bytes(am__batch_first(&doubling->held)) - sizeof(uint64_t);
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
    struct am__header_doubling *doubling = exchange->doubling;
    struct am__chunk_transfer *out = &doubling->sending, *in = &doubling->receiving;
    bool moved = false;
    for (; doubling->at < doubling->count; begin_step(doubling, doubling->at + 1), moved = true) {
        const struct am__doubling_step *step = &doubling->steps[doubling->at];
        if (am__bytes_left(out))
            moved |= am__send_chunk(doubling->link, AM__COLL_DATA, step->to, out, SIZE_MAX);
        if (am__bytes_left(in) && (in->at || read_length(doubling, step->from)))
            moved |= am__receive_chunk(doubling->link, AM__COLL_DATA, step->from, in, SIZE_MAX);
        if (am__bytes_left(out) || am__bytes_left(in) ||
            (step->from != AM__NOBODY && !merge_incoming(doubling, step)))
            return moved;
        count_step(doubling, step, task);
    }
    point_at_headers(exchange, &doubling->held);
    return true;
}
