#include "topo/tuning.h"

#include "topo/teams.h"
#include "util/compiler.h"

enum {
    KIB = 1024,
    BULK_BUDGET = 2048 * KIB, /* for one rank's slots on a channel, whatever the number of peers */
    ENVELOPE_BUDGET = 512 * KIB,
    FIRST_BUFFERS_BUDGET = 512 * KIB, /* for one buffer between each two ranks */
    BULK_SLOTS = 4,
    MULTICAST_SLOTS = 8,
    ENVELOPE_SLOTS = 16,
};

const char *const am__algorithm_names[] = {"auto",   "local",    "one-shot",     "two-shot",
                                           "direct", "doubling", "halving",      "relay",
                                           "ring",   "tree",     "hierarchical", "binomial"};

static size_t fit(size_t bytes, size_t least, size_t most)
{
    return am__max(least, am__min(bytes, most)) / AM__LINE * AM__LINE;
}

static size_t limit_of(const struct am__tuning_params *params)
{
    return params->chunk_limit ? params->chunk_limit : SIZE_MAX;
}

/* The slots in flight, both ways, should leave half of a core's cache to the buffers. */
static size_t cached_chunk(const struct am__tuning_params *params)
{
    return fit(params->core_cache / 16, 16 * KIB, 64 * KIB);
}

/* A leader reads the input of each of its teammates. On one host that should take no longer than
 * the steps that it saves, and between hosts no longer than two crossings of a fast network. Every
 * rank holds slots of this size from the start, so those of many ranks are as short as a full
 * team's. */
size_t am__team_inline_bytes(const struct am__tuning_params *params, int size, int host_ranks)
{
    size_t teammates = size > AM__MOST_FLAT_RANKS ? AM__MOST_TEAMMATES
                                                  : am__min((size_t)host_ranks, AM__MOST_TEAMMATES);
    return fit(host_ranks == size ? cached_chunk(params) / 2 / am__max(teammates - 1, 1)
                                  : 2 * (size_t)AM__LARGEST_INLINE / am__max(teammates, 2),
               0, limit_of(params));
}

struct am__domain am__choose_domain(const struct am__tuning_params *params, int size, int index,
                                    const struct am__cpus *cpus)
{
    if (params->domain_ranks)
        return (struct am__domain){AM__NO_DOMAIN, (int)((uint64_t)index / params->domain_ranks)};
    return size > AM__MOST_TEAMMATES ? am__domain_of(cpus)
                                     : (struct am__domain){AM__NO_DOMAIN, AM__NO_DOMAIN};
}

/* A fork and a join take microseconds, so with a parallel-for each thread gets a long piece of
 * every chunk. Past some number of threads, memory is the limit. */
static void tune_chunks(struct am__tuning *tuning, const struct am__tuning_params *params,
                        int local_size)
{
    enum { MOST_THREADS = 32, MOST_HOST_THREADS = 1024 };
    size_t limit = limit_of(params), chunk = cached_chunk(params), locals = (size_t)local_size;
    size_t threads = am__max(am__min(params->threads, MOST_THREADS), 1);
    size_t budget = BULK_BUDGET * am__min(threads, MOST_HOST_THREADS / locals);
    tuning->least_piece = fit(chunk, 0, limit);
    tuning->chunk = threads * fit(threads > 1 ? 2 * chunk : chunk, 0, limit);
    tuning->pair_chunk = fit(am__max(budget / BULK_SLOTS / locals, KIB), 0, tuning->chunk);
    tuning->zero_copy_chunk = threads * fit(4 * chunk, 0, limit);
}

void am__tune(struct am__tuning *tuning, const struct am__tuning_params *params, int size,
              int local_size)
{
    size_t ranks = (size_t)size, peers = am__max(ranks - 1, 1);
    size_t limit = limit_of(params), chunk = cached_chunk(params);
    tune_chunks(tuning, params, local_size);
    tuning->eager = fit(fit(ENVELOPE_BUDGET / ENVELOPE_SLOTS / ranks, 128, 16 * KIB), 0, limit);
    /* The window also covers a batch that is not full yet, and one that is on its way. */
    tuning->credit_batch = am__max(params->eager_budget / peers / 8, 1);
    tuning->credit_window = params->eager_budget / peers + 2 * tuning->credit_batch;
    /* One shot saves two steps, but has every rank read every peer's whole input. */
    tuning->inline_bytes = fit(am__max(chunk / 2 / peers, 256), 0, limit);
    /* With its input, and a peer's buffers, such an output is twice what the caches could keep. */
    tuning->uncached = params->last_cache / 2;
    tuning->uncached_chunk = chunk / 4;
    tuning->least_buffer = am__max(FIRST_BUFFERS_BUDGET / ranks / ranks, AM__LINE_PAIR);

    tuning->remote_chunk =
        fit(fit(2 * BULK_BUDGET / ranks, 32 * KIB, (ranks <= 4 ? 512 : 256) * KIB), 0, limit);
    /* It needs no buffer of the sender's, and each further write slows TCP. With its frame, the
     * longest fills no more than 16 of the kernel's packets of just under 64 KiB. */
    tuning->message_chunk = fit(2 * tuning->remote_chunk, 0, am__min(limit, 1023 * (size_t)KIB));
    /* A rendezvous costs a round trip. The buffers of a connection grow to its longest message. */
    tuning->remote_eager =
        am__max(fit(fit(2 * BULK_BUDGET / ranks, 0, 128 * KIB), 0, limit), tuning->eager);
    /* Copying a part of this length at each level takes about as long as one send to a socket. */
    tuning->routed_part = fit(2 * (size_t)KIB, 0, limit);
    tuning->all_tables = fit(8 * (size_t)KIB, 0, limit);
    /* Enough to fill a link of 3 Gbit/s with 20 ms of delay, or one of 100 Gbit/s with 0.6 ms. */
    tuning->result_lag = 16 * am__min(limit, 512 * (size_t)KIB);
    /* With less lag, a result is sent while it is still in the cache. Each rank adds enough to fill
     * a link of 100 Gbit/s to a near peer. */
    tuning->near_lag = am__min(ranks * am__min(limit, 256 * (size_t)KIB), tuning->result_lag);
    tuning->least_chunk = fit(KIB, 0, limit);
    /* Each of a tile's steps costs a network's latency. */
    tuning->tile = fit(am__min(limit, AM__LARGEST_TILE) * 16, 0, AM__LARGEST_TILE);

    size_t lengths = am__round_up(ranks * sizeof(uint64_t), AM__LINE);
    bool may_have_teams = local_size < size || size > AM__MOST_FLAT_RANKS || params->domain_ranks;
    size_t partials = may_have_teams ? am__team_inline_bytes(params, size, local_size) : 0;
    size_t records = am__round_up(AM__LINE + 2 * sizeof(uint64_t) * (size_t)local_size, AM__LINE);
    const size_t slot_bytes[AM__CHANNELS] = {
        [AM__HEADERS] = am__max(AM__LINE + am__max(lengths + tuning->inline_bytes, partials),
                                AM__DESCRIPTION_BYTES),
        [AM__SUMMARIES] = may_have_teams && local_size > 1 ? records + partials : 0,
        [AM__MULTICAST] = tuning->chunk,
        [AM__COLL_DATA] = tuning->pair_chunk,
        [AM__RESULTS] = may_have_teams ? tuning->pair_chunk : 0,
        [AM__ENVELOPES] = AM__LINE + tuning->eager,
        [AM__P2P_DATA] = tuning->pair_chunk,
    };
    unsigned envelope_slots = ENVELOPE_SLOTS * (ranks <= 2 ? 4 : ranks <= 4 ? 2 : 1);
    const unsigned slots[AM__CHANNELS] = {
        2, 2, MULTICAST_SLOTS, BULK_SLOTS, BULK_SLOTS, envelope_slots, BULK_SLOTS};
    for (int channel = 0; channel < AM__CHANNELS; channel++) {
        tuning->slot_bytes[channel] = slot_bytes[channel];
        tuning->slots[channel] = slots[channel];
    }
}
