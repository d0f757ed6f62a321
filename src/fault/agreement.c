#include "fault/agreement.h"

#include "fault/consensus.h"
#include "fault/deadline.h"
#include "fault/detector.h"
#include "fault/gossip.h"

#define STEP_INTERVAL (100 * AM__MILLISECOND)
#define LONGEST_GAP (500 * AM__MILLISECOND) /* between two steps of a rank that runs */
#define ANSWER_TIME (250 * AM__MILLISECOND) /* for every rank that runs to have taken a step */
#define FADING AM__SECOND                   /* until a rank that has come counts as stopped */

am_status am__fail_without_quorum(const struct am__link *link, int present)
{
    return am__fail(AM_ERR_EXCLUDED,
                    "only %d of %d ranks are here, and not all others are known to have exited",
                    present, link->size);
}

static bool is_gone(const struct am__link *link, int rank)
{
    return atomic_load(&link->members[rank].state) & AM__EXITED || am__has_left(link, rank);
}

/* When the last rank came to the shrink; 0 if one is missing, unless that is to be ignored. */
static int64_t last_arrival(const struct am__link *link, bool ignores_missing)
{
    int64_t last = 0;
    for (int rank = 0; rank < link->size; rank++) {
        int64_t since = atomic_load(&link->members[rank].shrinking_since);
        if (!since && !ignores_missing && !is_gone(link, rank))
            return 0;
        last = since > last ? since : last;
    }
    return last;
}

/* A rank counts if it has run since the last one came, so one that has been stopped does not. Each
 * rank writes a proposal of its own, so one that dies half way blocks nobody. */
static am_status propose_on_one_host(struct am__link *link, const struct am__agreement *setup,
                                     int64_t now)
{
    struct am__decision proposal = {.id = setup->id};
    bool is_overdue = now - setup->start > setup->patience, awaits = false;
    int64_t last = last_arrival(link, is_overdue);
    if (!last)
        return AM_OK;
    is_overdue &= now - last > ANSWER_TIME && now - setup->resumed > ANSWER_TIME;
    for (int rank = 0; rank < link->size; rank++) {
        if (is_gone(link, rank))
            continue;
        if (atomic_load(&link->members[rank].shrinking_since) &&
            am__seen_waiting(link, rank, last > now - FADING ? last : now - FADING))
            am__add_rank(&proposal.survivors, rank);
        else
            awaits = true;
    }
    /* After the look, as a rank that has left may have decided first. */
    if (atomic_load(&link->control->decider) || (awaits && !is_overdue))
        return AM_OK;
    if (awaits && 2 * am__count_ranks(&proposal.survivors) <= link->size)
        return am__fail_without_quorum(link, am__count_ranks(&proposal.survivors));
    am__local_member(link, link->rank)->proposal = proposal;
    atomic_compare_exchange_strong(&link->control->decider, &(int){0}, link->rank + 1);
    am__wake_all(link);
    return AM_OK;
}

static am_status step(struct am__link *link, struct am__agreement *setup, int64_t now,
                      struct am__decision *decision)
{
    am__show_waiting(link, now, -1);
    atomic_thread_fence(memory_order_seq_cst); /* of two that step together, one sees the other */
    am__share_liveness_check(link, now);
    if (!link->remote) {
        AM__TRY(propose_on_one_host(link, setup, now));
        int decider = atomic_load(&link->control->decider);
        if (decider)
            *decision = am__local_member(link, decider - 1)->proposal;
        return AM_OK;
    }
    am__lock_gossip(link);
    am_status status = am__consensus_step(link, setup, now, decision);
    am__unlock_gossip(link);
    return status;
}

static am_status await_decision(struct am__link *link, struct am__agreement *setup,
                                struct am__decision *decision)
{
    setup->start = setup->next_step = am__now();
    for (*decision = (struct am__decision){0};;) {
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        int64_t now = am__now();
        if (now - setup->next_step > LONGEST_GAP) {
            setup->start += now - setup->next_step;
            setup->resumed = now;
        }
        setup->next_step = now + STEP_INTERVAL;
        AM__TRY(setup->check(setup->context));
        AM__TRY(step(link, setup, now, decision));
        if (decision->id)
            return AM_OK;
        if (now - setup->start > 2 * setup->patience + AM__SETTLING_TIME)
            return am__fail(AM_ERR_TIMEOUT, "the survivors did not come to agree");
        am__doorbells_sleep(&doorbells, setup->next_step - now);
    }
}

am_status am__agree(struct am__link *link, struct am__agreement *setup,
                    struct am__decision *decision)
{
    am_status status = AM_OK;
    if (link->remote) {
        am__lock_gossip(link);
        status = am__consensus_begin(link);
        am__unlock_gossip(link);
    }
    AM__TRY(status);
    atomic_store(&link->members[link->rank].shrinking_since, am__now());
    if (!link->remote && last_arrival(link, false))
        am__wake_all(link);
    status = await_decision(link, setup, decision);
    atomic_store(&link->members[link->rank].shrinking_since, 0);
    if (link->remote) {
        am__lock_gossip(link);
        am__consensus_end(link);
        am__unlock_gossip(link);
    }
    return status;
}
