#include "coll/selection.h"

#include "coll/algo/algorithms.h"
#include "coll/partials.h"

enum { SHORTEST_REDUCED_RUN = 256, MOST_DIRECT_HOSTS = 16 };

enum placement { ONE_RANK = 1, ONE_HOST = 2, HOSTS = 4, SEVERAL = ONE_HOST | HOSTS };

#define KIND(name) (1u << AM_##name)
#define WHOLE_REDUCTIONS (KIND(ALL_REDUCE) | KIND(REDUCE))
#define REDUCTIONS (WHOLE_REDUCTIONS | KIND(REDUCE_SCATTER))
#define TO_ALL (KIND(ALL_GATHER) | KIND(BROADCAST))
#define PAIRWISE (KIND(GATHER) | KIND(SCATTER) | KIND(ALL_TO_ALL) | KIND(EXCHANGE))
#define MOVES (TO_ALL | PAIRWISE | KIND(BARRIER))

/* Chunks to all peers must be of one size, and headers between hosts carry no factors. With no
 * host to reduce within, sending each share to its owner takes half of Rabenseifner's bytes. */
static bool has_few_single_hosts(const struct am__collective *call)
{
    return call->link->hosts == call->link->size && call->link->size <= MOST_DIRECT_HOSTS &&
           call->args.op != AM_SCALED_SUM;
}

/* The first row that fits is taken. One with the name that ALLMESH_ALGORITHM gives comes before all
 * others, wherever it can run. */
static const struct row {
    enum am__algorithm_name name;
    const struct am__algorithm *algorithm;
    unsigned kinds;
    unsigned chosen_on, runs_on;
    bool (*condition)(const struct am__collective *call);
} table[] = {
    {AM__ONE_SHOT, &am__one_shot, REDUCTIONS | MOVES, ONE_HOST, ONE_HOST, NULL},
    {AM__TWO_SHOT, &am__two_shot, WHOLE_REDUCTIONS, ONE_HOST, ONE_HOST, NULL},
    {AM__DIRECT, &am__direct_reduce_scatter, KIND(REDUCE_SCATTER), ONE_HOST, ONE_HOST, NULL},
    {AM__DIRECT, &am__direct, TO_ALL, ONE_HOST, SEVERAL, NULL},
    {AM__DOUBLING, &am__recursive_doubling, REDUCTIONS, HOSTS, HOSTS, NULL},
    {AM__DOUBLING, &am__one_shot, MOVES, HOSTS, HOSTS, NULL},
    {AM__DIRECT, &am__direct, PAIRWISE, SEVERAL, SEVERAL, NULL},
    {AM__DIRECT, &am__direct_reduce_scatter, KIND(REDUCE_SCATTER), HOSTS, HOSTS,
     has_few_single_hosts},
    {AM__HALVING, &am__rabenseifner, REDUCTIONS, HOSTS, SEVERAL, NULL},
    {AM__RELAY, &am__relay_broadcast, KIND(BROADCAST), HOSTS, SEVERAL, NULL},
    {AM__RING, &am__ring_all_gather, KIND(ALL_GATHER), HOSTS, SEVERAL, NULL},
    {AM__LOCAL, &am__local, REDUCTIONS | MOVES, ONE_RANK, ONE_RANK, NULL},
};

static const struct row *find_row(const struct am__collective *call, bool inlined)
{
    const struct am__link *link = call->link;
    unsigned placement = link->remote ? HOSTS : link->size > 1 ? ONE_HOST : ONE_RANK;
    enum am__algorithm_name forced = link->desc.params.algorithm;
    const struct row *found = NULL;
    for (const struct row *row = table; row < table + AM__COUNT(table); row++) {
        if (!(row->kinds & 1u << call->task->call.kind) || !(row->runs_on & placement) ||
            (row->algorithm->needs_inline && !inlined) || (row->condition && !row->condition(call)))
            continue;
        if (row->name == forced || (!forced && row->chosen_on & placement))
            return row;
        found = found || !(row->chosen_on & placement) ? found : row;
    }
    AM__ASSUME(found); /* a barrier is always inline, and every other kind has a row that is not */
    return found;
}

/* A reducer that reads whole inputs goes run by run, so short runs are better packed by their
 * senders. Every rank finds the same answer, as it depends on the shape and split alone. */
static bool is_too_fine_to_read(const struct am__coll_args *args)
{
    if (!args->traits->reduces || !args->traits->scatters)
        return false;
    size_t outer = 1;
    for (int d = 0; d < args->scatter_dim; d++)
        outer *= args->in.shape[d];
    return outer > 1 && args->in.bytes / outer / (size_t)args->size < SHORTEST_REDUCED_RUN;
}

static bool fits_inline(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    const struct am__tuning *tuning = &call->link->tuning;
    if (call->link->remote && args->traits->reduces) {
        const struct am__reduction reduction = am__reduction_of(args);
        return am__input_elements(args) <=
               tuning->remote_inline_bytes / am__partial_width(&reduction);
    }
    bool one_sender = call->link->remote && call->task->call.kind == AM_BROADCAST;
    /* A ragged call moves nothing until every output is known to have room. */
    return !args->ragged && !is_too_fine_to_read(args) &&
           args->in.bytes <= (one_sender ? tuning->remote_inline_bytes : tuning->inline_bytes);
}

static bool allows_zero_copy(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    /* In place, an all-to-all overwrites the very parts that peers would read. */
    bool overwrites = args->in_place && args->traits->scatters && args->traits->gathers;
    /* A device can keep a reader in its fence for ever, and a thread that fails waits for its
     * readers. If one rank offers nothing, all copy. */
    bool may_stall = args->has_out && args->out.staging && call->link->one_process;
    return !call->link->remote && args->in.dense && !overwrites && !may_stall &&
           !is_too_fine_to_read(args);
}

enum am__offer am__choose_offer(const struct am__collective *call)
{
    if (call->task->device.op)
        return AM__OFFER_NOTHING;
    if (!call->args.in.bytes || call->args.size == 1)
        return AM__OFFER_INLINE;
    const struct am__algorithm *algorithm = find_row(call, fits_inline(call))->algorithm;
    return algorithm->needs_inline                          ? AM__OFFER_INLINE
           : algorithm->zero_copy && allows_zero_copy(call) ? AM__OFFER_ZERO_COPY
                                                            : AM__OFFER_NOTHING;
}

/* Between two ranks, swapped slot buffers are quicker for short results than lines that the owner
 * must take back. And results that bypass the caches would have to be fetched from memory. */
bool am__should_export_output(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    return call->task->call.kind == AM_ALL_REDUCE && args->out.dense &&
           (args->size > 2 || args->out.bytes > call->link->tuning.zero_copy_chunk) &&
           !am__writes_non_temporal(call);
}

const struct am__algorithm *am__select_algorithm(const struct am__collective *call)
{
    if (AM__UNLIKELY(call->task->device.op))
        return &am__device_offload;
    const struct row *row = find_row(call, call->flags & AM__INLINED);
    call->task->stats.algorithm = am__algorithm_names[row->name];
    return row->algorithm;
}
