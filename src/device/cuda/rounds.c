#include "device/cuda/rounds.h"

#include "device/cuda/kernels.h"

_Static_assert((int)MOST_PARTS == (int)AM__MOST_MEMBERS, "a kernel takes every member's part");

#define EACH_OTHER(member, lane)                                                                 \
    for (int(member) = ((lane)->crew.own + 1) % (lane)->crew.size; (member) != (lane)->crew.own; \
         (member) = ((member) + 1) % (lane)->crew.size)

static const char *copy(struct lane *lane, const struct copy *order)
{
    if (!order->bytes)
        return NULL;
    lane->job->kernels++;
    lane->since_probe++;
    return cuda_complaint("launching a copy", launch_copy(order, lane->blocks, lane->stream));
}

const char *pack(struct lane *lane, char *to, const struct am__piece *from, size_t at, size_t bytes)
{
    return copy(lane, &(struct copy){{.base = to}, from->view, 0, from->start + at, bytes});
}

const char *unpack(struct lane *lane, const struct am__piece *to, size_t at, const char *from,
                   size_t bytes)
{
    if (from == place_at(to, at))
        return NULL;
    return copy(lane, &(struct copy){to->view, {.base = (char *)from}, to->start + at, 0, bytes});
}

struct round {
    struct lane *lane;
    const struct am__device_job *job;
    size_t at, chunk;
};

static const char *offer(const struct round *round, int member, bool copies)
{
    struct lane *lane = round->lane;
    const struct am__piece *piece = &round->job->outgoing[member];
    struct deal *deal = &lane->deals[member];
    deal->offered = bytes_at(piece, round->at, round->chunk);
    deal->offer = place_at(piece, round->at);
    if (deal->offer && !copies)
        return NULL;
    deal->offer = outbox(lane, member);
    return pack(lane, outbox(lane, member), piece, round->at, deal->offered);
}

static void want_incoming(const struct round *round)
{
    EACH_OTHER (member, round->lane) {
        const struct am__piece *piece = &round->job->incoming[member];
        char *place = place_at(piece, round->at);
        round->lane->deals[member].wanted = bytes_at(piece, round->at, round->chunk);
        round->lane->deals[member].landing = place ? place : inbox(round->lane, member);
    }
}

static const char *take_incoming(const struct round *round)
{
    EACH_OTHER (member, round->lane) {
        const struct deal *deal = &round->lane->deals[member];
        TRY(unpack(round->lane, &round->job->incoming[member], round->at, deal->found,
                   deal->wanted));
    }
    return NULL;
}

static const char *trade(struct lane *lane, bool alike, bool *more)
{
    if (lane->crew.size == 1)
        return NULL;
    TRY(lane->transport->trade(lane, alike, more));
    lane->rounds++;
    lane->job->steps++;
    return NULL;
}

static const char *move_chunk(const struct round *round, bool *more)
{
    struct lane *lane = round->lane;
    am_kind kind = round->job->kind;
    bool alike = kind == AM_ALL_GATHER || kind == AM_BROADCAST;
    /* In place, an all-to-all overwrites what it offers. */
    bool copies = !lane->offers_anywhere || (kind == AM_ALL_TO_ALL && round->job->in_place);
    int first = (lane->crew.own + 1) % lane->crew.size;
    EACH_OTHER (member, lane) {
        if (alike && member != first)
            lane->deals[member] = lane->deals[first];
        else
            TRY(offer(round, member, copies));
    }
    want_incoming(round);
    TRY(trade(lane, alike, more));
    return take_incoming(round);
}

static const char *combine(struct lane *lane, char *result, size_t bytes)
{
    const struct am__device_job *job = lane->job;
    if (!bytes)
        return NULL;
    struct reduction order = {result, bytes, job->dtype, job->op, lane->crew.size, {0}, {0}};
    for (int member = 0; member < order.parts; member++) {
        order.inputs[member] =
            member == lane->crew.own ? lane->deals[member].offer : lane->deals[member].found;
        order.factors[member] = job->factors[member];
    }
    lane->job->kernels++;
    return cuda_complaint("launching a reduction",
                          launch_reduction(&order, lane->blocks, lane->stream));
}

static const char *spread(const struct round *round, const char *result, size_t bytes, bool *more)
{
    const struct am__device_job *job = round->job;
    EACH_OTHER (member, round->lane) {
        round->lane->deals[member].offer = result;
        round->lane->deals[member].offered =
            job->kind == AM_ALL_REDUCE || member == job->root ? bytes : 0;
    }
    want_incoming(round);
    TRY(trade(round->lane, job->kind == AM_ALL_REDUCE, more));
    return take_incoming(round);
}

static const char *reduce_chunk(const struct round *round, bool *more)
{
    struct lane *lane = round->lane;
    const struct am__device_job *job = round->job;
    int own = lane->crew.own;
    size_t bytes = bytes_at(&job->outgoing[own], round->at, round->chunk);
    for (int member = 0; member < lane->crew.size; member++) {
        TRY(offer(round, member, member != own && !lane->offers_anywhere));
        lane->deals[member].wanted = bytes;
        lane->deals[member].landing = inbox(lane, member);
    }
    TRY(trade(lane, false, more));

    const struct am__piece *kept = &job->incoming[own];
    bool spreads = job->kind != AM_REDUCE_SCATTER;
    char *result = place_at(kept, round->at);
    if (!result || (spreads && !lane->offers_anywhere))
        result = outbox(lane, own);
    TRY(combine(lane, result, bytes));
    TRY(unpack(lane, kept, round->at, result, bytes_at(kept, round->at, round->chunk)));
    return spreads ? spread(round, result, bytes, more) : NULL;
}

/* If no member needs its scratch, nothing bounds a chunk. */
static const char *choose_chunk(struct round *round)
{
    struct lane *lane = round->lane;
    const struct am__device_job *job = round->job;
    bool whole = lane->shares_memory && !lane->crew.chunk && job->kind != AM_REDUCE &&
                 !(job->kind == AM_ALL_TO_ALL && job->in_place);
    for (int member = 0; member < lane->crew.size; member++)
        whole &= !job->outgoing[member].view.ndim && !job->incoming[member].view.ndim;
    if (lane->shares_memory)
        TRY(ask_all(lane, &whole));
    round->chunk = whole ? PTRDIFF_MAX : lane->slot;
    return NULL;
}

static bool has_more(const struct round *round)
{
    for (int member = 0; member < round->lane->crew.size; member++)
        if (bytes_at(&round->job->outgoing[member], round->at + round->chunk, 1) ||
            bytes_at(&round->job->incoming[member], round->at + round->chunk, 1))
            return true;
    return false;
}

const char *run_rounds(struct lane *lane, struct am__device_job *job)
{
    struct round round = {lane, job, 0, 0};
    /* One rank's result is its input, bit for bit. */
    bool reduces = job->op && (lane->crew.size > 1 || job->op == AM_SCALED_SUM);
    job->algorithm = lane->crew.size == 1                        ? "local"
                     : reduces && job->kind != AM_REDUCE_SCATTER ? "two-shot"
                                                                 : "direct";
    TRY(choose_chunk(&round));
    for (bool more = true; more; round.at += round.chunk) {
        more = has_more(&round);
        TRY(pace(lane, 4));
        TRY(reduces ? reduce_chunk(&round, &more) : move_chunk(&round, &more));
    }
    const struct am__piece *from = &job->outgoing[lane->crew.own],
                           *to = &job->incoming[lane->crew.own];
    if (!reduces && !job->in_place)
        TRY(copy(lane, &(struct copy){to->view, from->view, 0, 0, am__min(from->end, to->end)}));
    return lane->transport->release ? lane->transport->release(lane) : NULL;
}
