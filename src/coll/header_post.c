#include "coll/header_post.h"

#include "coll/flow.h"
#include "coll/header_exchange.h"
#include "coll/spanning.h"

enum { SHORTEST_REDUCED_RUN = 256 };

size_t am__table_of(const struct am__coll_args *args, int rank)
{
    bool tabled =
        args->ragged ? args->traits->scatters : args->free_dim != AM__NO_DIM && rank == args->root;
    return tabled ? am__table_bytes(args->size) : 0;
}

/* A reducer that reads whole inputs goes run by run, so short runs are better gathered by their
 * senders. Every rank finds the same answer, as it depends on the shape and split alone. */
static bool too_fine_to_read(const struct am__coll_args *args)
{
    if (!args->traits->reduces || !args->traits->scatters || args->size == 1)
        return false;
    size_t outer = 1;
    for (int d = 0; d < args->scatter_dim; d++)
        outer *= args->in.shape[d];
    return outer > 1 && args->in.bytes / outer / (size_t)args->size < SHORTEST_REDUCED_RUN;
}

/* Between two ranks, traded slots are quicker for short results than lines that the owner must
 * take back. And results that go past the caches would have to be fetched from memory. */
static bool lends_output(const struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    return all->task->call.kind == AM_ALL_REDUCE && args->out.dense &&
           (args->size > 2 || args->out.bytes > all->link->tuning.zero_copy_chunk) &&
           !am__writes_past_caches(all);
}

static unsigned lend(struct am__engine *all, struct am__rank_args *terms)
{
    const struct am__coll_args *args = &all->args;
    /* In place, an all-to-all overwrites the very parts that peers would read. */
    if (!args->in.dense || (args->in_place && args->traits->scatters && args->traits->gathers))
        return 0;
    /* All then copy. A device can keep a reader in its fence for ever, and a thread that fails
     * waits for its readers. */
    if (args->has_out && args->out.stage && all->link->one_process)
        return 0;
    terms->in = am__export_buffer(all->link, args->in.base, args->in.bytes);
    all->lent = terms->in;
    if (!terms->in)
        return 0;
    if (lends_output(all))
        terms->out = args->in_place ? terms->in
                                    : am__export_buffer(all->link, args->out.base, args->out.bytes);
    return AM__READABLE | (terms->out ? AM__OUT_EXPORTED : 0);
}

static void state_lengths(const struct am__coll_args *args, struct am__header *header)
{
    int dim = args->free_dim;
    if (args->traits->gathers) {
        header->terms.length = args->in.shape[dim];
        header->terms.capacity = args->has_out ? args->out.shape[dim] : UINT64_MAX;
    } else {
        header->terms.length = args->out.shape[dim];
    }
    if (!am__table_of(args, args->rank))
        return;
    memset(header->ends, 0, am__table_bytes(args->size));
    const am_range *shares = args->traits->scatters ? args->scatters : args->gathers;
    for (int rank = 0; rank < args->size; rank++)
        header->ends[rank] = shares[rank].start + shares[rank].length;
}

static size_t most_that_rides(const struct am__engine *all)
{
    bool one_sender = all->task->call.kind == AM_BROADCAST;
    return all->spanning && one_sender ? all->link->tuning.remote_inline_bytes
                                       : all->link->tuning.inline_bytes;
}

void am__announce(struct am__engine *all)
{
    const struct am__coll_args *args = &all->args;
    struct am__header *header = am__header_slot(all);
    bool moves = !all->task->device_op;
    if (all->spanning && args->traits->reduces && moves) {
        am__announce_partial(all, header);
        return;
    }
    size_t bytes = args->size > 1 ? args->in.bytes : 0, table = am__table_of(args, args->rank);
    bool readable = moves && (!bytes || !too_fine_to_read(args));
    /* A ragged call moves nothing until every output is known to have room. */
    bool rides = readable && (!bytes || (!args->ragged && bytes <= most_that_rides(all)));
    bool brief = rides && bytes <= AM__SHORT_BYTES && args->free_dim == AM__NO_DIM &&
                 args->op != AM_SCALED_SUM;
    all->flags = (rides ? AM__INLINED | AM__READABLE : 0) | (brief ? AM__SHORT : 0);
    if (all->task->header_posted)
        return;

    if (!brief) {
        header->terms = (struct am__rank_args){.factor = all->task->call.factor};
        if (args->free_dim != AM__NO_DIM)
            state_lengths(args, header);
        if (!rides && readable && !all->spanning)
            all->flags |= lend(all, &header->terms);
    }
    char *rider = am__inline_payload(header, brief, table);
    if (rides && bytes) {
        struct am__view view;
        am__view_of(&view, &args->in);
        if (!am__view_read(&view, 0, bytes, rider))
            return;
    }
    if (all->spanning && args->free_dim == AM__NO_DIM && !(rides && bytes) &&
        args->op != AM_SCALED_SUM)
        all->flags |= AM__MERGES;
    header->word = args->signature | all->flags;
    am__open_round(all, (size_t)(rider - (char *)header) + (rides ? bytes : 0));
}

void am__announce_bare(struct am__engine *all, uint64_t signature)
{
    struct am__header *header = am__header_slot(all);
    header->word = signature;
    am__open_round(all, sizeof header->word);
}
