#include "fault/consensus.h"

#include <stdlib.h>

#include "fault/conflicts.h"
#include "fault/overlay.h"

/* From its highest bits down, a ballot is a round; its coordinator, so that the lowest rank wins a
 * tie, or 0 after a withdrawal; whether that was for want of a quorum; and whether it proposes. */
enum { PROPOSES = 1, NO_QUORUM = 2, COORDINATOR = 4, ROUND = COORDINATOR * 2 * AM_MAX_RANKS };

/* In a split network every part has a coordinator. If each dialed all ranks, the network's return
 * would open O(N^2) connections. Only one part can be a majority. */
enum { MOST_DIALED_BY_A_MINORITY = 32 };

#define STAGGER (50 * AM__MILLISECOND) /* over all ranks, so that one candidate comes first */
#define BALLOT_SPACING (100 * AM__MILLISECOND) /* so that losses close together share a ballot */
#define FIRST_RETRY (2 * AM__SECOND)
#define SILENT_COORDINATOR (3 * AM__SECOND)
#define DIALING_DELAY (500 * AM__MILLISECOND) /* until ranks that have not answered are dialed */
#define REDIAL_INTERVAL AM__SECOND
#define SHORTEST_QUIET (250 * AM__MILLISECOND)
#define LONGEST_QUIET AM__SECOND
#define HEALING (4500 * AM__MILLISECOND) /* TCP may wait 4 s before it tries a dial again */

/* A shrinking rank's timers, and the votes for its own latest ballot. */
struct am__tally {
    int64_t candidacy, next_redial;
    uint64_t ballot, losses;
    int64_t started, retry, last_vote, last_gain;
    struct am__rank_set alive, shrinking, ever_alive;
    uint64_t best_ballot; /* the highest at which a voter has accepted something */
    struct am__decision best;
    struct am__rank_set *cuts; /* by rank; NULL until a voter reports one */
};

/* What a coordinator makes of the votes. */
struct verdict {
    struct am__rank_set group;
    int size, answered;
    bool awaits, doubts, heals;
    int unaccounted, silent; /* ranks not known to be gone: outside the group; with no vote */
};

static int coordinator_of(uint64_t ballot)
{
    int code = (int)(ballot % ROUND / COORDINATOR);
    return code ? AM_MAX_RANKS - code : -1;
}

void am__send_vote(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    uint64_t ballot = gossip->known.ballot;
    if (coordinator_of(ballot) < 0 || gossip->known.decision.id)
        return;
    /* Holding the highest ballot is Paxos's promise: nothing lower is accepted afterwards. */
    if (ballot & PROPOSES) {
        gossip->accepted_ballot = ballot;
        gossip->accepted = gossip->known.proposal;
    }
    struct am__control_message message = {AM__VOTE, .rank = link->rank,
                                          .vote = {ballot, gossip->is_shrinking,
                                                   gossip->accepted_ballot, gossip->accepted,
                                                   gossip->cut}};
    am__receive_vote(link, &message);
}

static void count_vote(struct am__link *link, const struct am__control_message *message)
{
    struct am__tally *tally = link->remote->gossip->tally;
    int rank = message->rank;
    bool has_cut = memcmp(&message->vote.cut, &(struct am__rank_set){0}, sizeof message->vote.cut);
    if (has_cut && !tally->cuts)
        tally->cuts = calloc((size_t)link->size, sizeof *tally->cuts);
    if (has_cut && !tally->cuts)
        return;
    if (!am__has_rank(&tally->alive, rank))
        tally->last_vote = am__now();
    if (!am__has_rank(&tally->ever_alive, rank) ||
        (tally->cuts && memcmp(&tally->cuts[rank], &message->vote.cut, sizeof *tally->cuts) != 0))
        tally->last_gain = am__now();
    am__add_rank(&tally->alive, rank);
    am__add_rank(&tally->ever_alive, rank);
    (message->vote.is_shrinking ? am__add_rank : am__remove_rank)(&tally->shrinking, rank);
    if (tally->cuts)
        tally->cuts[rank] = message->vote.cut;
    if (message->vote.accepted_ballot > tally->best_ballot) {
        tally->best_ballot = message->vote.accepted_ballot;
        tally->best = message->vote.accepted;
    }
    am__doorbell_wake(&link->doorbells[link->rank]);
}

void am__receive_vote(struct am__link *link, struct am__control_message *message)
{
    const struct am__gossip *gossip = link->remote->gossip;
    if (message->vote.ballot != gossip->known.ballot)
        return;
    if (coordinator_of(gossip->known.ballot) != link->rank)
        am__send_to(link, gossip->ballot_parent, message);
    else if (gossip->tally && gossip->tally->ballot == gossip->known.ballot)
        count_vote(link, message);
}

static void set_ballot(struct am__link *link, uint64_t ballot, int64_t now)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__tally *tally = gossip->tally;
    gossip->known.ballot = tally->ballot = ballot;
    gossip->ballot_time = tally->started = now;
    tally->losses = gossip->losses;
    tally->alive = tally->shrinking = (struct am__rank_set){0};
    tally->best_ballot = 0;
    am__publish_news(link);
    am__send_vote(link);
}

static uint64_t next_round(const struct am__link *link)
{
    return (link->remote->gossip->known.ballot / ROUND + 1) * ROUND;
}

static void start_ballot(struct am__link *link, int64_t now)
{
    set_ballot(link, next_round(link) + (uint64_t)(AM_MAX_RANKS - link->rank) * COORDINATOR, now);
}

/* Only news can prove a departure, as it would also bring any decision that the rank knew of. */
static bool is_proven_gone(const struct am__link *link, int rank)
{
    return am__has_rank(&link->remote->gossip->known.left, rank) ||
           atomic_load(&link->members[rank].state) & AM__EXITED;
}

static bool is_suspected(const struct am__link *link, int rank)
{
    return atomic_load(&link->members[rank].state) & AM__DISCONNECTED;
}

static struct verdict read_votes(const struct am__link *link)
{
    const struct am__tally *tally = link->remote->gossip->tally;
    struct verdict verdict = {0};
    for (int rank = 0; rank < link->size; rank++) {
        bool is_alive = am__has_rank(&tally->alive, rank), suspected = is_suspected(link, rank);
        verdict.answered += is_alive;
        if (is_proven_gone(link, rank))
            continue;
        verdict.silent += !is_alive;
        verdict.heals |= is_alive && suspected;
        if (am__has_rank(&tally->shrinking, rank)) {
            am__add_rank(&verdict.group, rank);
            verdict.size++;
            continue;
        }
        verdict.unaccounted++;
        if (am__has_left(link, rank))
            continue;
        *(suspected && !is_alive ? &verdict.doubts : &verdict.awaits) = true;
    }
    int dropped = tally->cuts ? am__drop_conflicts(&verdict.group, tally->cuts, link->remote->peers,
                                                   link->size)
                              : 0;
    verdict.size -= dropped;
    verdict.unaccounted += dropped;
    verdict.doubts |= dropped > 0;
    return verdict;
}

static int greatest_common_divisor(int a, int b)
{
    for (int rest; b; a = b, b = rest)
        rest = a % b;
    return a;
}

/* Steps of the golden section visit all ranks, and the first few lie evenly among them. */
static int golden_step(int size)
{
    int step = size * 618 / 1000;
    while (greatest_common_divisor(size, step) != 1)
        step++;
    return step;
}

/* Ranks that have not voted may have gone together with all who watched them. */
static void dial_silent_ranks(struct am__link *link, int most)
{
    int step = golden_step(link->size);
    for (int i = 1; i < link->size && most; i++) {
        int rank = (link->rank + i * step) % link->size;
        if (am__has_rank(&link->remote->gossip->tally->alive, rank) || is_proven_gone(link, rank) ||
            am__has_left(link, rank))
            continue;
        most--;
        if (!is_suspected(link, rank))
            link->remote->network->ops->need(link->remote->network, link, rank);
    }
}

static void propose(struct am__link *link, const struct am__decision *proposal, int64_t now)
{
    link->remote->gossip->known.proposal = *proposal;
    set_ballot(link, link->remote->gossip->known.ballot | PROPOSES, now);
}

static bool has_quorum_of_votes(const struct am__link *link, const struct verdict *verdict)
{
    return 2 * verdict->answered > link->size || !verdict->silent;
}

/* A rank waits for all members of its own proposal, so that one that has just died or given up is
 * left out. */
static void decide_if_accepted(struct am__link *link, const struct verdict *verdict)
{
    struct am__gossip *gossip = link->remote->gossip;
    for (int word = 0; word < AM__RANK_WORDS && !gossip->has_adopted; word++)
        if (gossip->known.proposal.survivors.words[word] & ~gossip->tally->shrinking.words[word])
            return;
    if (!has_quorum_of_votes(link, verdict))
        return;
    gossip->known.decision = gossip->known.proposal;
    am__publish_news(link);
}

static am_status coordinate(struct am__link *link, const struct am__agreement *setup, int64_t now)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__tally *tally = gossip->tally;
    struct verdict verdict = read_votes(link);
    if (now - tally->started > DIALING_DELAY)
        dial_silent_ranks(link, 2 * verdict.answered > link->size ? link->size
                                                                  : MOST_DIALED_BY_A_MINORITY);
    /* The votes must have stopped coming for this long before a rank without one is left out. */
    int64_t quiet = am__clamp(setup->patience / 2, SHORTEST_QUIET, LONGEST_QUIET);
    int64_t end = setup->start + setup->patience, age = now - tally->started;
    bool proposes = tally->ballot & PROPOSES;
    /* A vote is lost with any rank that it passes through, and a new ballot finds new paths. */
    bool is_stale = (tally->losses != gossip->losses && age >= BALLOT_SPACING) ||
                    (tally->started < end - quiet && now >= end - quiet);
    if (proposes)
        decide_if_accepted(link, &verdict);
    if (gossip->known.decision.id)
        return AM_OK;
    if (is_stale || ((proposes || verdict.doubts) && age >= tally->retry)) {
        tally->retry *= is_stale ? 1 : 2;
        start_ballot(link, now);
        return AM_OK;
    }
    if (proposes)
        return AM_OK;

    /* What any voter has accepted may have been decided, unless only this rank could have. */
    bool must_adopt = tally->best_ballot &&
                      (coordinator_of(tally->best_ballot) != link->rank || gossip->has_adopted);
    if (must_adopt && has_quorum_of_votes(link, &verdict)) {
        gossip->has_adopted = true;
        propose(link, &tally->best, now);
        return AM_OK;
    }
    bool is_calm = now - tally->last_vote >= quiet && now - setup->resumed >= quiet;
    bool is_overdue = now >= end && is_calm;
    if (!is_overdue && (verdict.awaits || (verdict.doubts && !is_calm) ||
                        (verdict.doubts && verdict.heals && now - tally->last_gain < HEALING)))
        return AM_OK;
    if (2 * verdict.size > link->size || !verdict.unaccounted) {
        propose(link, &(struct am__decision){setup->id, verdict.group}, now);
        return AM_OK;
    }
    /* A rank of this host is seen to have left before its news comes, which may be a decision. */
    if (!is_overdue && (verdict.doubts || !is_calm))
        return AM_OK;
    gossip->known.proposal = (struct am__decision){.survivors = verdict.group}; /* for the error */
    set_ballot(link, next_round(link) + NO_QUORUM, now);
    return am__fail_without_quorum(link, verdict.size);
}

static am_status follow(struct am__link *link, const struct am__agreement *setup, int64_t now)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__tally *tally = gossip->tally;
    int coordinator = coordinator_of(gossip->known.ballot);
    bool is_overdue = now >= setup->start + setup->patience;
    if (is_overdue && gossip->known.ballot & NO_QUORUM && gossip->ballot_time > setup->start)
        return am__fail_without_quorum(link, am__count_ranks(&gossip->known.proposal.survivors));
    bool is_vacant = coordinator < 0 || coordinator >= link->size || coordinator == link->rank ||
                     am__has_left(link, coordinator) || is_proven_gone(link, coordinator);
    /* A suspicion outlasts the outage that caused it, so one that proves idle is heeded less. */
    int64_t grace =
        is_overdue ? SILENT_COORDINATOR
                   : am__clamp(gossip->ballot_time - setup->start, SILENT_COORDINATOR, AM__NEVER);
    if (!is_vacant &&
        (now - gossip->ballot_time < grace || !(is_overdue || is_suspected(link, coordinator)))) {
        tally->candidacy = AM__NEVER;
        return AM_OK;
    }
    if (tally->candidacy == AM__NEVER)
        tally->candidacy = now + STAGGER * link->rank / link->size;
    if (now >= tally->candidacy) {
        tally->candidacy = AM__NEVER;
        start_ballot(link, now);
    }
    return AM_OK;
}

am_status am__consensus_begin(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    gossip->tally = calloc(1, sizeof *gossip->tally);
    AM__CHECK_ALLOC(gossip->tally);
    gossip->tally->candidacy = AM__NEVER;
    gossip->tally->retry = FIRST_RETRY;
    gossip->is_shrinking = true;
    am__send_vote(link);
    return AM_OK;
}

static bool is_coordinating(const struct am__gossip *gossip)
{
    return gossip->tally->ballot == gossip->known.ballot &&
           coordinator_of(gossip->known.ballot) >= 0;
}

am_status am__consensus_step(struct am__link *link, struct am__agreement *setup, int64_t now,
                             struct am__decision *decision)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__tally *tally = gossip->tally;
    if (now >= tally->next_redial) { /* the network may have come back */
        tally->next_redial = now + REDIAL_INTERVAL;
        for (int rank = 0; rank < link->size; rank++)
            if (am__has_rank(&gossip->cut, rank) && !is_proven_gone(link, rank))
                am__monitor_rank(link, rank, true);
    }
    if (!gossip->known.decision.id && !is_coordinating(gossip))
        AM__TRY(follow(link, setup, now));
    if (!gossip->known.decision.id && is_coordinating(gossip))
        AM__TRY(coordinate(link, setup, now));
    *decision = gossip->known.decision;
    setup->next_step = tally->candidacy < setup->next_step ? tally->candidacy : setup->next_step;
    return AM_OK;
}

void am__consensus_end(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    gossip->is_shrinking = false;
    if (!gossip->known.decision.id && is_coordinating(gossip))
        set_ballot(link, next_round(link), am__now());
    am__send_vote(link);
    free(gossip->tally->cuts);
    free(gossip->tally);
    gossip->tally = NULL;
}
