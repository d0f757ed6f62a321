/* Each survivor casts a ballot: first that it is there, and once every rank
 * is there, gone or overdue, a hash of those that it would go on with. When the lowest of those
 * sees them all vote alike, it decides and draws the new communicator's id, and the others adopt
 * that. Each rank joins one new communicator, so whatever the network does, two cannot both have a
 * majority. */
#include "fault/agreement.h"

#include "fault/control_message.h"
#include "fault/deadline.h"
#include "fault/detector.h"
#include "transport/remote.h"
#include "util/hash.h"

/* A ballot is a vote below a count of changes. */
enum { ABSENT, PRESENT, YIELDED, HASHED = 4, VOTE_BITS = 40 };

#define VOTE_MASK ((UINT64_C(1) << VOTE_BITS) - 1)
#define NAP (10 * AM__MILLISECOND)
#define REPEAT (200 * AM__MILLISECOND)
#define STRAGGLING (500 * AM__MILLISECOND) /* until ranks that are not heard from are called up */
#define FADING (2 * AM__SECOND) /* the least for which a ballot counts without being repeated */

struct view {
    uint64_t ranks[AM__RANK_WORDS];
    int count;
    bool complete;   /* no rank is still awaited */
    bool all_exited; /* of those that are missing */
};

static uint64_t vote_of(const struct am__link *link, int rank)
{
    return atomic_load(&link->members[rank].ballot) & VOTE_MASK;
}

static uint64_t hash_of(const uint64_t *ranks)
{
    uint64_t hash = 0;
    for (int i = 0; i < AM__RANK_WORDS; i++)
        hash = am__fold(hash, ranks[i]);
    return (hash & VOTE_MASK) | HASHED;
}

static void cast(struct am__link *link, uint64_t vote)
{
    _Atomic uint64_t *ballot = &link->members[link->rank].ballot;
    if (vote != vote_of(link, link->rank))
        atomic_store(ballot, (atomic_load(ballot) | VOTE_MASK) + 1 + vote);
    am__notify(link, (struct am__control_message){.kind = AM__MEMBER});
    am__wake_all(link);
}

/* A rank that one peer cannot reach may still be heard through others; and one that has voted may
 * have been stopped or cut off since. */
static bool is_here(const struct am__link *link, int rank, int64_t now, int64_t patience)
{
    bool is_doubted = atomic_load(&link->members[rank].state) & AM__DISCONNECTED;
    uint64_t vote = vote_of(link, rank);
    return vote != ABSENT && vote != YIELDED &&
           am__seen_waiting(link, rank,
                            now - (is_doubted || patience < FADING ? FADING : patience));
}

static struct view look_around(struct am__link *link, int64_t now, int64_t patience, bool calls_up)
{
    struct view view = {.complete = true, .all_exited = true};
    am__check_liveness(link);
    for (int rank = 0; rank < link->size; rank++) {
        int state = rank == link->rank ? 0 : atomic_load(&link->members[rank].state);
        if (state & AM__EXITED || am__has_left(link, rank))
            continue;
        if (is_here(link, rank, now, patience)) {
            view.ranks[rank / 64] |= UINT64_C(1) << rank % 64;
            view.count++;
            continue;
        }
        view.all_exited = false;
        view.complete &= state & AM__DISCONNECTED || vote_of(link, rank) == YIELDED;
        if (calls_up && link->remote)
            am__monitor_peer(link, rank);
    }
    return view;
}

/* A lower rank whose connection with this one is lost, or -1; and since when that is known. */
struct lost_peer {
    int rank;
    int64_t since;
};

/* Of two ranks that cannot reach each other only one can go on: the lower, if it is there. The
 * ballot of a rank that has died lingers, so until the lower casts another, or fades, this rank
 * neither yields nor votes. */
static uint64_t choose_vote(const struct am__link *link, const struct view *view, bool is_ready,
                            struct lost_peer *lost, int64_t now)
{
    int lower = link->remote ? atomic_load(&link->remote->partitioned) - 1 : -1;
    if (lower != lost->rank)
        *lost = (struct lost_peer){lower, now};
    if (lower >= 0 && am__has_rank(view->ranks, lower))
        return am__seen_waiting(link, lower, lost->since + REPEAT) ? YIELDED : PRESENT;
    return is_ready && am__has_rank(view->ranks, link->rank) ? hash_of(view->ranks) : PRESENT;
}

static bool may_decide(const struct am__link *link, const struct view *view)
{
    uint64_t vote = hash_of(view->ranks);
    for (int rank = 0; rank < link->size; rank++)
        if (am__has_rank(view->ranks, rank) && (rank < link->rank || vote_of(link, rank) != vote))
            return false;
    return true;
}

void am__record_decision(struct am__link *link, int sender, const struct am__decision *decision)
{
    if (atomic_load(&link->control->decider))
        return;
    struct am__member *member = &link->members[sender];
    atomic_store(&member->successor_id, decision->id);
    for (int i = 0; i < AM__RANK_WORDS; i++)
        atomic_store(&member->survivors[i], decision->survivors[i]);
    atomic_compare_exchange_strong(&link->control->decider, &(int){0}, sender + 1);
}

bool am__read_decision(const struct am__link *link, struct am__decision *decision)
{
    int decider = atomic_load(&link->control->decider);
    *decision = (struct am__decision){0};
    if (!decider)
        return false;
    const struct am__member *member = &link->members[decider - 1];
    decision->id = atomic_load(&member->successor_id);
    for (int i = 0; i < AM__RANK_WORDS; i++)
        decision->survivors[i] = atomic_load(&member->survivors[i]);
    return true;
}

static void decide(struct am__link *link, uint64_t id, const struct view *view)
{
    struct am__decision decision = {.id = id};
    memcpy(decision.survivors, view->ranks, sizeof decision.survivors);
    am__record_decision(link, link->rank, &decision);
}

static am_status withdraw(struct am__link *link, am_status status)
{
    cast(link, ABSENT);
    return status;
}

am_status am__agree(struct am__link *link, const struct am__agreement *setup,
                    struct am__decision *decision)
{
    int64_t patience = setup->patience;
    int64_t start = am__now(), repeat = start + REPEAT;
    struct lost_peer lost = {.rank = -1};
    am__show_waiting(link, start, -1);
    cast(link, PRESENT);
    for (;;) {
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        int64_t now = am__now();
        am__show_waiting(link, now, -1);
        struct view view = look_around(link, now, patience, now - start > STRAGGLING);
        /* After the look, as a rank that has left may have decided first. */
        if (am__read_decision(link, decision)) {
            cast(link, vote_of(link, link->rank)); /* which tells the decision */
            return AM_OK;
        }
        am_status status = setup->check(setup->context);
        if (status != AM_OK)
            return withdraw(link, status);
        bool votes = view.complete || now - start > patience;
        bool suffices = 2 * view.count > link->size || view.all_exited;
        if (!suffices &&
            (now - start > patience || (view.complete && now - start > AM__SETTLING_TIME)))
            return withdraw(
                link,
                am__fail(
                    AM_ERR_EXCLUDED,
                    "only %d of %d ranks are here, and not all others are known to have exited",
                    view.count, link->size));
        if (now - start > 2 * patience + AM__SETTLING_TIME)
            return withdraw(link, am__fail(AM_ERR_TIMEOUT, "the survivors did not come to agree"));

        uint64_t vote = choose_vote(link, &view, votes && suffices, &lost, now);
        if (vote != vote_of(link, link->rank) || now >= repeat) {
            cast(link, vote);
            repeat = now + REPEAT;
        }
        if (vote & HASHED && may_decide(link, &view))
            decide(link, setup->id, &view);
        else
            am__doorbells_sleep(&doorbells, NAP);
    }
}
