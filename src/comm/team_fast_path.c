#include "comm/team_fast_path.h"

#include "coll/selection.h"
#include "comm/fast_path.h"
#include "transport/remote.h"

static bool is_eligible(const am_comm *comm, const struct am__small_call *call,
                        const struct am__reduction *reduction)
{
    const struct am__link *link = &comm->link;
    if (am__is_tracing(comm->tracer))
        return false;
    if (call->kind == AM_ALL_REDUCE)
        return call->count && call->count <= am__most_inline_elements(link, reduction);
    return call->kind == AM_BARRIER ||
           (call->kind == AM_BROADCAST && call->count && call->bytes <= link->team_inline_bytes);
}

static void post(struct am__header_exchange *exchange, const struct am__small_call *call,
                 const struct am__inline_reduction *inlined)
{
    struct am__header *header = am__header_slot(exchange);
    size_t bytes = call->in ? call->bytes : 0;
    bool is_short = am__is_short(bytes, false);
    char *payload = am__inline_payload(header, is_short);
    if (bytes)
        memcpy(payload, call->in, bytes);
    header->word = call->signature | AM__INLINED | AM__READABLE | (is_short ? AM__SHORT : 0) |
                   (inlined || !bytes ? AM__STAYS : 0);
    am__exchange_post(exchange, (size_t)(payload - (char *)header) + bytes, inlined);
}

static bool complete_exchange(am_comm *comm, bool locked)
{
    struct am__header_exchange *exchange = &comm->engine.call.exchange;
    struct am__link *link = &comm->link;
    int polls = am__fast_patience(comm);
    do {
        am__exchange_step(exchange);
        /* What a connection did not take at once is for the engine to send. */
        if (link->remote && link->remote->unflushed[AM__COLL_DATA])
            return false;
        if (exchange->arrived == link->size)
            return true;
    } while (am__fast_pause(comm, locked, &polls));
    return false;
}

static bool take_broadcast(const struct am__header_exchange *exchange,
                           const struct am__small_call *call, am_stats *stats)
{
    if (call->in) {
        if (call->out != call->in)
            memcpy(call->out, call->in, call->bytes);
        stats->bytes_sent = call->bytes * (size_t)(exchange->link->size - 1);
        return true;
    }
    const struct am__header *header = am__header_from(exchange, call->root);
    const char *payload = am__inline_payload(header, header->word & AM__SHORT);
    if (am__slot_bytes(header) != (size_t)(payload - (const char *)header) + call->bytes)
        return false;
    memcpy(call->out, payload, call->bytes);
    stats->bytes_received = call->bytes;
    return true;
}

enum am__fast_outcome am__team_fast_path(am_comm *comm, struct am__small_call call,
                                         am_stats *result)
{
    struct am__link *link = &comm->link;
    struct am__header_exchange *exchange = &comm->engine.call.exchange;
    const struct am__inline_reduction inlined = {{call.dtype, call.op, link->size, .factors = NULL},
                                                 call.count};
    bool reduces = call.kind == AM_ALL_REDUCE, locked;
    if (!is_eligible(comm, &call, &inlined.reduction) || !am__fast_enter(comm, &locked))
        return AM__NOT_BEGUN;
    post(exchange, &call, reduces ? &inlined : NULL);
    am_stats *own = am__fast_posted(comm, locked);
    if (!complete_exchange(comm, locked) || am__signature_of(exchange->word) != call.signature ||
        !(exchange->word & AM__INLINED) || (reduces && !exchange->partial))
        return AM__HEADER_POSTED;

    am_stats stats = {
        .name = am__traits_of(call.kind)->name,
        .algorithm = am__algorithm_names[link->remote ? AM__DOUBLING
                                         : reduces    ? AM__TREE
                                                      : AM__ONE_SHOT],
        .link = am__link_name(link, -1),
        .number = comm->engine.started + 1,
        .participants = link->size,
        .peer = -1,
    };
    if (reduces)
        am__round_partials(&inlined.reduction, exchange->partial, call.out, call.count);
    else if (call.kind == AM_BROADCAST && !take_broadcast(exchange, &call, &stats))
        return AM__HEADER_POSTED;
    am__exchange_count(exchange, &stats, NULL);
    am__fast_record(comm, &stats, own, result);
    am__fast_leave(comm, locked);
    return AM__SUCCEEDED;
}
