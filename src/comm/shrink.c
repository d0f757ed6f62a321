/* Life after a failure. Each survivor casts a ballot: first that it is there, and once every rank
 * is there, gone or overdue, a hash of those that it would go on with. When the lowest of those
 * sees them all vote alike, it decides and draws the new communicator's id, and the others adopt
 * that. Each rank joins one new communicator, so whatever the network does, two cannot both have a
 * majority. */
#include <math.h>

#include "comm/abort_group.h"
#include "comm/progress.h"
#include "comm/split.h"
#include "fault/control_message.h"
#include "os/clock.h"

/* A ballot is a vote below a count of changes. */
enum { ABSENT, PRESENT, YIELDED, HASHED = 4, VOTE_BITS = 40 };

#define VOTE_MASK ((UINT64_C(1) << VOTE_BITS) - 1)
#define NAP (10 * AM__MILLISECOND)
#define REPEAT (200 * AM__MILLISECOND)
#define STRAGGLING (500 * AM__MILLISECOND) /* until ranks that are not heard from are called up */
#define FADING (2 * AM__SECOND) /* the least for which a ballot counts without being repeated */
#define SETTLING (10 * AM__SECOND)

struct view {
    uint64_t ranks[AM__RANK_WORDS];
    int count;
    bool complete;   /* no rank is still awaited */
    bool all_exited; /* of those that are missing */
};

static bool holds(const uint64_t *ranks, int rank)
{
    return ranks[rank / 64] >> rank % 64 & 1;
}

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
            am__watch_peer(link, rank);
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
    if (lower >= 0 && holds(view->ranks, lower))
        return am__seen_waiting(link, lower, lost->since + REPEAT) ? YIELDED : PRESENT;
    return is_ready && holds(view->ranks, link->rank) ? hash_of(view->ranks) : PRESENT;
}

static bool may_decide(const struct am__link *link, const struct view *view)
{
    uint64_t vote = hash_of(view->ranks);
    for (int rank = 0; rank < link->size; rank++)
        if (holds(view->ranks, rank) && (rank < link->rank || vote_of(link, rank) != vote))
            return false;
    return true;
}

static void decide(am_comm *comm, const struct view *view)
{
    struct am__decision decision = {.id = am__draw_id(comm->job_ranks[comm->link.rank])};
    memcpy(decision.survivors, view->ranks, sizeof decision.survivors);
    am__record_decision(&comm->link, comm->link.rank, &decision);
}

static am_status unregister_link(struct am__link *link, am_status status)
{
    cast(link, ABSENT);
    return status;
}

static am_status agree(am_comm *comm, int64_t patience, struct am__decision *decision)
{
    struct am__link *link = &comm->link;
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
        if (am__read_decision(link, decision))
            return AM_OK;
        am_status status = am__abort_group_check(comm);
        if (status == AM_OK)
            status = am__check_interruption(&comm->settings.interruption, link->rank);
        if (status != AM_OK)
            return unregister_link(link, status);
        bool votes = view.complete || now - start > patience;
        bool suffices = 2 * view.count > link->size || view.all_exited;
        if (!suffices && (now - start > patience || (view.complete && now - start > SETTLING)))
            return unregister_link(
                link,
                am__fail(
                    AM_ERR_EXCLUDED,
                    "only %d of %d ranks are here, and not all others are known to have exited",
                    view.count, link->size));
        if (now - start > 2 * patience + SETTLING)
            return unregister_link(link,
                                   am__fail(AM_ERR_TIMEOUT, "the survivors did not come to agree"));

        uint64_t vote = choose_vote(link, &view, votes && suffices, &lost, now);
        if (vote != vote_of(link, link->rank) || now >= repeat) {
            cast(link, vote);
            repeat = now + REPEAT;
        }
        if (vote & HASHED && may_decide(link, &view))
            decide(comm, &view);
        else
            am__doorbells_sleep(&doorbells, NAP);
    }
}

static am_status regroup(am_comm *comm, const struct am__decision *decision, int64_t patience,
                         int *former_ranks, am_comm **shrunk)
{
    struct am__link *link = &comm->link;
    cast(link, vote_of(link, link->rank)); /* which tells the decision */
    if (!holds(decision->survivors, link->rank))
        return am__fail(AM_ERR_EXCLUDED, "the other ranks have gone on without rank %d",
                        link->rank);
    struct am__subgroup subgroup = {.id = decision->id};
    for (int rank = 0; rank < link->size; rank++) {
        if (rank == link->rank)
            subgroup.rank = subgroup.size;
        if (holds(decision->survivors, rank))
            subgroup.parents[subgroup.size++] = rank;
    }
    struct am__segment_desc desc;
    AM__TRY(am__successor_segment(&desc, link, &subgroup));
    AM__TRY(am__create_subgroup(comm, &subgroup, &desc, shrunk));
    comm->shrunk = true;
    if (former_ranks)
        memcpy(former_ranks, subgroup.parents, (size_t)subgroup.size * sizeof *former_ranks);
    /* What fails from here on has failed the new communicator, which can be shrunk in its turn. */
    am_status status = am__link_back(&(*shrunk)->link);
    if (status != AM_OK)
        am__report_now(&(*shrunk)->link, status);
    am__await_registration(*shrunk, "shrink",
                           (double)(patience > SETTLING ? patience : SETTLING) / 1e9);
    return AM_OK;
}

static am_status shrink(am_comm *comm, double timeout, am_comm **shrunk, int *former_ranks)
{
    struct am__link *link = &comm->link;
    struct am__decision decision;
    if (!shrunk || isnan(timeout))
        return am__fail(AM_ERR_ARGUMENT, shrunk ? "timeout is not a number" : "shrunk is NULL");
    if (comm->shrunk)
        return am__fail(AM_ERR_ARGUMENT, "this communicator has been shrunk already");
    am__check_liveness(link);
    am__report_now(link, am__fail(AM_ERR_ABORTED, "rank %d has begun to shrink", link->rank));
    am__lock(comm);
    am__progress(comm); /* ends what is posted, and recalls its buffers */
    am__unlock(comm);
    int64_t patience = timeout != 0 ? am__duration(timeout) : comm->settings.timeout;
    AM__TRY(agree(comm, patience, &decision));
    return regroup(comm, &decision, patience, former_ranks, shrunk);
}

am_status am_comm_shrink(am_comm *comm, double timeout, am_comm **shrunk, int *former_ranks)
{
    if (shrunk)
        *shrunk = NULL;
    AM__TRY(am__check_handle(comm));
    am_status status = shrink(comm, timeout, shrunk, former_ranks);
    return status == AM_OK
               ? AM_OK
               : am__record_error(comm, am__fail(status, "shrink: %s", am__last_error()));
}

int am_comm_failed_ranks(am_comm *comm, int *ranks, int room)
{
    if (am__check_handle(comm) != AM_OK)
        return 0;
    int count = 0;
    am__check_liveness(&comm->link);
    for (int rank = 0; rank < comm->link.size; rank++)
        if (atomic_load(&comm->link.members[rank].state) && count++ < room && ranks)
            ranks[count - 1] = rank;
    return count;
}
