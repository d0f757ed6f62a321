#include "coll/selection.h"

#include "coll/algo/algorithms.h"
#include "coll/algo/tiling.h"
#include "coll/partials.h"
#include "transport/remote.h"

enum { SHORTEST_REDUCED_RUN = 256, MOST_DIRECT_HOSTS = 16 };
enum { MOST_HOSTS_FOR_SHORT_PARTS = 64, SHORT_PART = 2048 };

enum placement {
    NOWHERE = 0,
    ONE_RANK = 1,
    FLAT = 2,
    LOCAL_TEAMS = 4, /* one host, with teams */
    HOSTS = 8,
    ONE_HOST = FLAT | LOCAL_TEAMS,
    TEAMS = LOCAL_TEAMS | HOSTS,
    SEVERAL = ONE_HOST | HOSTS
};

#define KIND(name) (1u << AM_##name)
#define WHOLE_REDUCTIONS (KIND(ALL_REDUCE) | KIND(REDUCE))
#define REDUCTIONS (WHOLE_REDUCTIONS | KIND(REDUCE_SCATTER))
#define SCANS (KIND(SCAN) | KIND(EXCLUSIVE_SCAN))
#define TO_ALL (KIND(ALL_GATHER) | KIND(BROADCAST))
#define PAIRWISE (KIND(GATHER) | KIND(SCATTER) | KIND(ALL_TO_ALL) | KIND(EXCHANGE))
#define MOVES (TO_ALL | PAIRWISE | KIND(BARRIER))

/* Chunks to all peers must be of one size. */
static bool has_few_single_hosts(const struct am__collective *call)
{
    return call->link->hosts == call->link->size && call->link->size <= MOST_DIRECT_HOSTS &&
           call->args.op != AM_SCALED_SUM;
}

/* A chunk must hold an element of each of a team's partials. And a reduce-scatter has a tile for
 * each part, so a rank sends about one message for each host, which must not be many and short. */
static bool suits_tiles(const struct am__collective *call)
{
    const struct am__link *link = call->link;
    return am__message_width(call, link->teams->top) <= link->tuning.least_chunk &&
           (!call->args.traits->scatters || call->args.by_subtrees ||
            link->hosts <= MOST_HOSTS_FOR_SHORT_PARTS ||
            call->args.in.bytes / (size_t)link->size >= SHORT_PART);
}

static bool fits_a_chunk(const struct am__collective *call)
{
    const struct am__reduction reduction = am__reduction_of(&call->args);
    return (size_t)call->forest.most * am__partial_width(&reduction) <=
           call->link->tuning.pair_chunk;
}

static bool has_short_parts(const struct am__collective *call)
{
    return call->flags & AM__SHORT_PARTS;
}

static bool has_many_counts(const struct am__collective *call)
{
    size_t ranks = (size_t)call->link->size;
    return ranks * ranks * sizeof(uint64_t) > call->link->tuning.all_tables;
}

/* The first row that fits is taken. One with the name that ALLMESH_ALGORITHM gives comes before all
 * others, wherever it can run. */
struct row {
    enum am__algorithm_name name;
    const struct am__algorithm *algorithm;
    unsigned kinds;
    unsigned chosen_on, runs_on;
    bool (*condition)(const struct am__collective *call);
};

static const struct row table[] = {
    {AM__ONE_SHOT, &am__one_shot, REDUCTIONS, FLAT, FLAT, NULL},
    {AM__ONE_SHOT, &am__one_shot, MOVES, ONE_HOST, ONE_HOST, NULL},
    {AM__TREE, &am__tree, REDUCTIONS, LOCAL_TEAMS, LOCAL_TEAMS, NULL},
    {AM__DOUBLING, &am__tree, REDUCTIONS, HOSTS, HOSTS, NULL},
    {AM__DOUBLING, &am__one_shot, MOVES, HOSTS, HOSTS, NULL},
    {AM__HIERARCHICAL, &am__hierarchical, REDUCTIONS, TEAMS, TEAMS, suits_tiles},
    {AM__HIERARCHICAL, &am__hierarchical, KIND(ALL_GATHER), HOSTS, TEAMS, NULL},
    {AM__HIERARCHICAL, &am__hierarchical_all_to_all, KIND(ALL_TO_ALL), HOSTS, HOSTS,
     has_short_parts},
    {AM__HIERARCHICAL, &am__hierarchical_all_to_all, KIND(EXCHANGE), HOSTS, HOSTS, has_many_counts},
    {AM__DIRECT, &am__hierarchical_all_to_all, KIND(EXCHANGE), ONE_HOST, ONE_HOST, has_many_counts},
    {AM__TWO_SHOT, &am__two_shot, WHOLE_REDUCTIONS, ONE_HOST, ONE_HOST, NULL},
    {AM__DIRECT, &am__direct_reduce_scatter, KIND(REDUCE_SCATTER), ONE_HOST, ONE_HOST, NULL},
    {AM__DIRECT, &am__direct_reduce_scatter, KIND(REDUCE_SCATTER), NOWHERE, HOSTS,
     has_few_single_hosts},
    {AM__DIRECT, &am__direct, TO_ALL, ONE_HOST, SEVERAL, NULL},
    {AM__DIRECT, &am__direct, PAIRWISE, SEVERAL, SEVERAL, NULL},
    {AM__HALVING, &am__rabenseifner, REDUCTIONS, HOSTS, SEVERAL, NULL},
    {AM__RELAY, &am__relay_broadcast, KIND(BROADCAST), HOSTS, SEVERAL, NULL},
    {AM__RING, &am__ring_all_gather, KIND(ALL_GATHER), NOWHERE, SEVERAL, NULL},
    {AM__LOCAL, &am__local, REDUCTIONS | MOVES, ONE_RANK, ONE_RANK, NULL},
    {0},
};

/* For reductions by subtrees, and scans. */
static const struct row subtree_table[] = {
    {AM__ONE_SHOT, &am__one_shot_subtrees, REDUCTIONS, ONE_HOST, ONE_HOST, NULL},
    {AM__ONE_SHOT, &am__one_shot_scan, SCANS, ONE_HOST, ONE_HOST, NULL},
    {AM__DOUBLING, &am__one_shot_subtrees, REDUCTIONS, HOSTS, HOSTS, NULL},
    {AM__DOUBLING, &am__one_shot_scan, SCANS, HOSTS, HOSTS, NULL},
    {AM__DOUBLING, &am__doubling_scan, SCANS, SEVERAL, SEVERAL, NULL},
    {AM__HIERARCHICAL, &am__hierarchical, REDUCTIONS, TEAMS, TEAMS, suits_tiles},
    {AM__TWO_SHOT, &am__two_shot, WHOLE_REDUCTIONS, ONE_HOST, ONE_HOST, fits_a_chunk},
    {AM__DIRECT, &am__direct_reduce_scatter, KIND(REDUCE_SCATTER), ONE_HOST, ONE_HOST,
     fits_a_chunk},
    {AM__BINOMIAL, &am__binomial, REDUCTIONS, SEVERAL, SEVERAL, NULL},
    {AM__LOCAL, &am__direct_reduce_scatter, REDUCTIONS, ONE_RANK, ONE_RANK, NULL},
    {AM__LOCAL, &am__doubling_scan, SCANS, ONE_RANK, ONE_RANK, NULL},
    {0},
};

static const struct row *find_row(const struct am__collective *call, bool inlined)
{
    const struct am__link *link = call->link;
    unsigned placement = link->remote     ? HOSTS
                         : link->teams    ? LOCAL_TEAMS
                         : link->size > 1 ? FLAT
                                          : ONE_RANK;
    enum am__algorithm_name forced = link->desc.params.algorithm;
    const struct row *found = NULL;
    for (const struct row *row = call->args.by_subtrees ? subtree_table : table; row->algorithm;
         row++) {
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
 * senders, and a tile must be one run. Every rank finds the same answer, as it depends on the shape
 * and split alone. */
static bool is_too_fine_to_read(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    if (!args->traits->reduces || !args->traits->scatters)
        return false;
    size_t outer = 1;
    for (int d = 0; d < args->scatter_dim; d++)
        outer *= args->in.shape[d];
    return outer > 1 && (call->link->teams ||
                         args->in.bytes / outer / (size_t)args->size < SHORTEST_REDUCED_RUN);
}

size_t am__most_inline_elements(const struct am__link *link, const struct am__reduction *reduction)
{
    return link->team_inline_bytes / am__partial_width(reduction) /
           (size_t)link->teams->most_subtrees;
}

size_t am__inline_bytes(const struct am__collective *call)
{
    if (!call->args.tells_run)
        return call->args.in.bytes;
    const struct am__reduction reduction = am__reduction_of(&call->args);
    size_t each = am__partial_width(&reduction) * (size_t)call->own_partials.count, bytes;
    return __builtin_mul_overflow(am__input_elements(&call->args), each, &bytes) ? SIZE_MAX : bytes;
}

static bool fits_inline(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    const struct am__link *link = call->link;
    if (link->teams && args->traits->reduces) {
        const struct am__reduction reduction = am__reduction_of(args);
        return am__input_elements(args) <= am__most_inline_elements(link, &reduction);
    }
    bool one_sender = link->teams && call->task->call.kind == AM_BROADCAST;
    /* A ragged call moves nothing until every output is known to have room. */
    return !args->ragged && !args->has_gaps && !is_too_fine_to_read(call) &&
           args->in.bytes <= (one_sender ? link->team_inline_bytes : link->tuning.inline_bytes);
}

static bool allows_zero_copy(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    /* In place, an all-to-all overwrites the very parts that peers would read. */
    bool overwrites = args->in_place && args->traits->scatters && args->traits->gathers;
    /* A device can keep a reader in its fence for ever, and a thread that fails waits for its
     * readers. If one rank offers nothing, all of its host copy. */
    bool may_stall = args->has_out && args->out.staging && call->link->one_process;
    return call->link->desc.local_size > 1 && args->in.dense && !args->has_gaps && !overwrites &&
           !may_stall && !is_too_fine_to_read(call);
}

bool am__finds_own_counts(const struct am__collective *call)
{
    return call->task->call.kind == AM_EXCHANGE && !call->task->device.op &&
           find_row(call, false)->algorithm == &am__hierarchical_all_to_all;
}

/* With only one level, there is nobody to gather the parts. */
bool am__has_short_parts(const struct am__collective *call)
{
    const struct am__coll_args *args = &call->args;
    const struct am__link *link = call->link;
    if (!link->remote || call->task->call.kind != AM_ALL_TO_ALL || link->teams->top < 2)
        return false;
    size_t slab = am__layout_slab(&args->in, args->scatter_dim);
    for (int rank = 0; rank < args->size; rank++)
        if (args->send_ranges[rank].length * slab > link->tuning.routed_part)
            return false;
    return true;
}

bool am__has_near_peers(const struct am__collective *call)
{
    struct am__link *link = call->link;
    return call->task->call.kind == AM_ALL_REDUCE && call->args.in.bytes > link->tuning.near_lag &&
           am__peers_are_near(link);
}

enum am__offer am__choose_offer(const struct am__collective *call)
{
    if (call->task->device.op)
        return AM__OFFER_NOTHING;
    if (!call->args.in.bytes || call->args.size == 1)
        return AM__OFFER_INLINE;
    /* The algorithm is not known yet, as it depends on the other ranks' runs. */
    if (AM__UNLIKELY(call->args.by_subtrees))
        return am__inline_bytes(call) <= call->link->tuning.inline_bytes ? AM__OFFER_INLINE
                                                                         : AM__OFFER_NOTHING;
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
    const struct row *row =
        find_row(call, call->flags & AM__INLINED && !am__finds_own_counts(call));
    call->task->stats.algorithm = am__algorithm_names[row->name];
    return row->algorithm;
}
