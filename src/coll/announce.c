#include "coll/announce.h"

#include "coll/flow.h"
#include "coll/round.h"
#include "coll/spanning.h"

enum { SHORTEST_REDUCED_RUN = 256 };

size_t am__table_of(const struct am__plan *plan, int rank)
{
    bool tabled =
        plan->ragged ? plan->traits->cuts : plan->free_dim != AM__NO_DIM && rank == plan->root;
    return tabled ? am__table_bytes(plan->size) : 0;
}

/* A reducer that reads whole inputs goes run by run, so short runs are better gathered by their
 * senders. Every rank finds the same answer, as it depends on the shape and split alone. */
static bool too_fine_to_read(const struct am__plan *plan)
{
    if (!plan->traits->reduces || !plan->traits->cuts || plan->size == 1)
        return false;
    size_t outer = 1;
    for (int d = 0; d < plan->cut_dim; d++)
        outer *= plan->in.shape[d];
    return outer > 1 && plan->in.bytes / outer / (size_t)plan->size < SHORTEST_REDUCED_RUN;
}

/* Between two ranks, traded slots are quicker for short results than lines that the owner must
 * take back. And results that go past the caches would have to be fetched from memory. */
static bool lends_output(const struct am__collectives *all)
{
    const struct am__plan *plan = &all->plan;
    return all->task->call.kind == AM_ALL_REDUCE && plan->out.dense &&
           (plan->size > 2 || plan->out.bytes > all->link->tuning.lent_chunk) &&
           !am__writes_past_caches(all);
}

static unsigned lend(struct am__collectives *all, struct am__terms *terms)
{
    const struct am__plan *plan = &all->plan;
    /* In place, an all-to-all overwrites the very parts that peers would read. */
    if (!plan->in.dense || (plan->in_place && plan->traits->cuts && plan->traits->joins))
        return 0;
    /* All then copy. A device can keep a reader in its fence for ever, and a thread that fails
     * waits for its readers. */
    if (plan->has_out && plan->out.stage && all->link->one_process)
        return 0;
    terms->in = am__lend(all->link, plan->in.base, plan->in.bytes);
    all->lent = terms->in;
    if (!terms->in)
        return 0;
    if (lends_output(all))
        terms->out =
            plan->in_place ? terms->in : am__lend(all->link, plan->out.base, plan->out.bytes);
    return AM__READABLE | (terms->out ? AM__LENDS_OUT : 0);
}

static void state_lengths(const struct am__plan *plan, struct am__header *header)
{
    int dim = plan->free_dim;
    if (plan->traits->joins) {
        header->terms.length = plan->in.shape[dim];
        header->terms.capacity = plan->has_out ? plan->out.shape[dim] : UINT64_MAX;
    } else {
        header->terms.length = plan->out.shape[dim];
    }
    if (!am__table_of(plan, plan->rank))
        return;
    memset(header->ends, 0, am__table_bytes(plan->size));
    const am_range *shares = plan->traits->cuts ? plan->cuts : plan->joins;
    for (int rank = 0; rank < plan->size; rank++)
        header->ends[rank] = shares[rank].start + shares[rank].length;
}

static size_t most_that_rides(const struct am__collectives *all)
{
    bool one_sender = all->task->call.kind == AM_BROADCAST;
    return all->spanning && one_sender ? all->link->tuning.far_ride : all->link->tuning.ride;
}

void am__announce(struct am__collectives *all)
{
    const struct am__plan *plan = &all->plan;
    struct am__header *header = am__header_slot(all);
    bool moves = !all->task->errand;
    if (all->spanning && plan->traits->reduces && moves) {
        am__announce_partial(all, header);
        return;
    }
    size_t bytes = plan->size > 1 ? plan->in.bytes : 0, table = am__table_of(plan, plan->rank);
    bool readable = moves && (!bytes || !too_fine_to_read(plan));
    /* A ragged call moves nothing until every output is known to have room. */
    bool rides = readable && (!bytes || (!plan->ragged && bytes <= most_that_rides(all)));
    bool brief = rides && bytes <= AM__BRIEF_BYTES && plan->free_dim == AM__NO_DIM &&
                 plan->op != AM_SCALED_SUM;
    all->flags = (rides ? AM__RIDES | AM__READABLE : 0) | (brief ? AM__BRIEF : 0);
    if (all->task->announced)
        return;

    if (!brief) {
        header->terms = (struct am__terms){.factor = all->task->call.factor};
        if (plan->free_dim != AM__NO_DIM)
            state_lengths(plan, header);
        if (!rides && readable && !all->spanning)
            all->flags |= lend(all, &header->terms);
    }
    char *rider = am__rider(header, brief, table);
    if (rides && bytes) {
        struct am__view view;
        am__view_of(&view, &plan->in);
        if (!am__view_read(&view, 0, bytes, rider))
            return;
    }
    if (all->spanning && plan->free_dim == AM__NO_DIM && !(rides && bytes) &&
        plan->op != AM_SCALED_SUM)
        all->flags |= AM__MERGES;
    header->word = plan->signature | all->flags;
    am__open_round(all, (size_t)(rider - (char *)header) + (rides ? bytes : 0));
}

void am__announce_bare(struct am__collectives *all, uint64_t signature)
{
    struct am__header *header = am__header_slot(all);
    header->word = signature;
    am__open_round(all, sizeof header->word);
}
