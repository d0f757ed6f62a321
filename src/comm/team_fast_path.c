#include "comm/team_fast_path.h"

#include "coll/selection.h"
#include "comm/fast_path.h"
#include "transport/remote.h"

static bool is_eligible(const am_comm *comm, const struct am__operands *call,
                        const struct am__reduction *reduction)
{
    const struct am__link *link = &comm->link;
    if (!am__may_bypass_engine(comm) || am__is_tracing(comm->tracer))
        return false;
    if (call->kind == AM_BARRIER)
        return true;
    if (!am__is_numeric(call->dtype) || !call->count || call->count > link->team_inline_bytes)
        return false;
    size_t bytes = call->count * am__width(call->dtype);
    if (call->kind == AM_BROADCAST)
        return call->out && call->where >= 0 && call->where < link->size &&
               bytes <= link->team_inline_bytes;
    return call->kind == AM_ALL_REDUCE && am__reduces_plainly(call->dtype, call->op) &&
           call->count <= am__most_inline_elements(link, reduction) &&
           am__are_disjoint_or_in_place(call->in, bytes, call->out, bytes, 0);
}

static void post(struct am__header_exchange *exchange, uint64_t signature, const void *in,
                 size_t bytes, const struct am__inline_reduction *inlined)
{
    struct am__header *header = am__header_slot(exchange);
    bool is_short = bytes <= AM__SHORT_BYTES;
    char *payload = am__inline_payload(header, is_short, 0);
    if (bytes)
        memcpy(payload, in, bytes);
    header->word = signature | AM__INLINED | AM__READABLE | (is_short ? AM__SHORT : 0) |
                   (inlined || !bytes ? AM__STAYS : 0);
    am__exchange_post(exchange, (size_t)(payload - (char *)header) + bytes, inlined);
}

static bool complete_exchange(am_comm *comm)
{
    struct am__header_exchange *exchange = &comm->engine.call.exchange;
    struct am__link *link = &comm->link;
    bool spins = am__spins(comm);
    for (int patience = spins ? AM__FAST_POLLS : AM__FAST_YIELDS; patience; patience--) {
        am__exchange_step(exchange);
        /* What a connection did not take at once is for the engine to send. */
        if (link->remote && link->remote->unflushed[AM__COLL_DATA])
            return false;
        if (exchange->arrived == link->size)
            return true;
        if (spins)
            am__pause();
        else
            am__yield();
    }
    return false;
}

static bool take_broadcast(const struct am__header_exchange *exchange,
                           const struct am__operands *call, am_stats *stats)
{
    size_t bytes = call->count * am__width(call->dtype);
    if (exchange->link->rank == call->where) {
        stats->bytes_sent = bytes * (size_t)(exchange->link->size - 1);
        return true;
    }
    const struct am__header *header = am__header_from(exchange, call->where);
    const char *payload = am__inline_payload(header, header->word & AM__SHORT, 0);
    if (am__slot_bytes(header) != (size_t)(payload - (const char *)header) + bytes)
        return false;
    memcpy(call->out, payload, bytes);
    stats->bytes_received = bytes;
    return true;
}

bool am__team_fast_path(am_comm *comm, const struct am__operands *call, bool *header_posted)
{
    struct am__link *link = &comm->link;
    struct am__header_exchange *exchange = &comm->engine.call.exchange;
    const struct am__inline_reduction inlined = {{call->dtype, call->op, link->size, NULL},
                                                 call->count};
    if (!is_eligible(comm, call, &inlined.reduction))
        return false;
    bool reduces = call->kind == AM_ALL_REDUCE, is_barrier = call->kind == AM_BARRIER;
    bool has_input = reduces || (!is_barrier && link->rank == call->where);
    uint64_t signature = is_barrier ? am__sign_barrier()
                                    : am__sign_contiguous(call->kind, call->op, call->where,
                                                          call->dtype, call->count);
    post(exchange, signature, call->in, has_input ? call->count * am__width(call->dtype) : 0,
         reduces ? &inlined : NULL);
    *header_posted = true;
    if (!complete_exchange(comm) || am__signature_of(exchange->word) != signature ||
        !(exchange->word & AM__INLINED) || (reduces && !exchange->partial))
        return false;

    am_stats stats = {
        .name = am__traits_of(call->kind)->name,
        .algorithm = am__algorithm_names[link->remote ? AM__DOUBLING
                                         : reduces    ? AM__TREE
                                                      : AM__ONE_SHOT],
        .link = am__link_name(link, -1),
        .participants = link->size,
        .peer = -1,
    };
    if (reduces)
        am__round_partials(&inlined.reduction, exchange->partial, call->out, call->count);
    else if (!is_barrier && !take_broadcast(exchange, call, &stats))
        return false;
    am__exchange_count(exchange, &stats, NULL);
    stats.number = ++comm->engine.started;
    am__mark_finished(link, am__next_collective(link));
    comm->last = stats;
    return true;
}
