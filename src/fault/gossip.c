#include "fault/gossip.h"

#include "fault/absorption.h"
#include "fault/consensus.h"
#include "fault/deadline.h"
#include "fault/membership.h"
#include "fault/overlay.h"
#include "os/clock.h"

/* After each wave a rank holds its news back for twice as long, unless that is urgent. So ranks
 * that leave one by one cost a number of waves that is logarithmic in the time that they take. */
#define SHORTEST_HOLD (5 * AM__MILLISECOND)
#define FIRST_DEPARTURE_HOLD (50 * AM__MILLISECOND)

void am__send_to(const struct am__link *link, int rank, struct am__control_message *message)
{
    struct am__network *network = link->remote->network;
    message->communicator = link->desc.id;
    network->ops->send(network, link->remote->peers[rank].process, message);
}

static void fill_news(const struct am__link *link, struct am__control_message *message)
{
    message->news = link->remote->gossip->known;
    message->kind = AM__NEWS;
    message->rank = link->rank;
}

void am__send_news(const struct am__link *link, int rank)
{
    struct am__control_message message;
    if (!link->remote->gossip->has_news)
        return;
    fill_news(link, &message);
    am__send_to(link, rank, &message);
}

static void send_wave(struct am__link *link, int64_t now)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__control_message message;
    fill_news(link, &message);
    for (int i = 0; i < gossip->neighbour_count; i++) {
        int rank = gossip->neighbours[i];
        if (!am__is_absent(link, rank)) {
            am__monitor_rank(link, rank, false);
            am__send_to(link, rank, &message);
        }
    }
    gossip->sent_at = now;
    gossip->send_at = AM__NEVER;
    gossip->hold = gossip->hold < FIRST_DEPARTURE_HOLD ? FIRST_DEPARTURE_HOLD : 2 * gossip->hold;
}

void am__publish_news(struct am__link *link)
{
    link->remote->gossip->has_news = true;
    link->remote->gossip->hold = 0;
    send_wave(link, am__now());
}

/* Returns whether the control block had a failure that starts earlier than the known one. */
static bool take_failure(struct am__link *link)
{
    struct am__news *known = &link->remote->gossip->known;
    uint64_t from = atomic_load(&link->control->failed_from);
    if (from >= known->failed_from)
        return false;
    known->failed_from = from;
    known->cause = *am__first_cause(link);
    return true;
}

void am__publish_failure(struct am__link *link)
{
    struct am__gossip *gossip = link->remote->gossip;
    bool grew = take_failure(link);
    for (int rank = 0; rank < link->size; rank++) {
        int state = atomic_load(&link->members[rank].state);
        for (int bit = 0; state >> bit; bit++) {
            if (state >> bit & 1 && !am__has_rank(&gossip->known.states[bit], rank)) {
                am__add_rank(&gossip->known.states[bit], rank);
                gossip->losses++;
                grew = true;
            }
        }
    }
    if (grew)
        am__publish_news(link);
}

/* Adds to one of the known sets, and to the members' records. `state` is 0 for those who left. */
static bool merge_set(struct am__link *link, struct am__rank_set *known,
                      const struct am__rank_set *told, int state)
{
    bool grew = false;
    for (int word = 0; 64 * word < link->size; word++) {
        for (uint64_t bits = told->words[word] & ~known->words[word]; bits; bits &= bits - 1) {
            int rank = 64 * word + __builtin_ctzll(bits);
            if (rank >= link->size)
                break;
            am__add_rank(known, rank);
            if (state)
                atomic_fetch_or(&link->members[rank].state, state);
            else if (am__is_remote(link, rank))
                am__mark_left(link, rank);
            link->remote->gossip->losses++;
            grew = true;
        }
    }
    return grew;
}

static bool has_lost_ranks(const struct am__news *known)
{
    uint64_t lost = 0;
    for (int bit = 0; bit < AM__PEER_STATES; bit++)
        for (int word = 0; word < AM__RANK_WORDS && 1 << bit != AM__STALLED; word++)
            lost |= known->states[bit].words[word];
    return lost;
}

/* The failure comes before any departure, as ranks leave because of it. */
static bool merge_failure(struct am__link *link, const struct am__control_message *message)
{
    struct am__news *known = &link->remote->gossip->known;
    bool grew = false;
    for (int bit = 0; bit < AM__PEER_STATES; bit++)
        grew |= merge_set(link, &known->states[bit], &message->news.states[bit], 1 << bit);
    if (message->news.failed_from == AM__NO_CALL)
        return grew;
    /* Nobody knows how much of a lost rank's data is on its way, so that fails this rank's current
     * collective, even one that the rank which found the loss has finished. */
    uint64_t from = message->news.failed_from, current = am__next_collective(link);
    am__adopt_cause(link, &message->news.cause,
                    has_lost_ranks(known) && current < from ? current : from);
    return take_failure(link) || grew;
}

static bool raise_to(uint64_t *known, uint64_t told)
{
    bool grows = told > *known;
    *known = grows ? told : *known;
    return grows;
}

static void merge_news(struct am__link *link, const struct am__control_message *message, int source)
{
    struct am__gossip *gossip = link->remote->gossip;
    struct am__news *known = &gossip->known;
    const struct am__news *told = &message->news;
    int64_t now = am__now();
    bool is_urgent = merge_failure(link, message);
    if (am__leaver_finished(told->first_leaver) < am__leaver_finished(known->first_leaver)) {
        known->first_leaver = told->first_leaver;
        am__note_leaver(link, told->first_leaver);
        is_urgent = true;
    }
    if (told->decision.id && !known->decision.id) {
        known->decision = told->decision;
        is_urgent = true;
    }
    bool has_departures = merge_set(link, &known->left, &told->left, 0);
    is_urgent |= raise_to(&known->inquiry, told->inquiry);
    if (raise_to(&known->query, told->query)) {
        gossip->query_parent = source;
        gossip->query_time = now;
        am__send_status(link);
        is_urgent = true;
    }
    if (raise_to(&known->ballot, told->ballot)) {
        known->proposal = told->proposal;
        gossip->ballot_parent = source;
        gossip->ballot_time = now;
        am__send_vote(link);
        is_urgent = true;
    }
    if (!is_urgent && !has_departures)
        return;
    gossip->has_news = true;
    if (is_urgent || (known->ballot && !known->decision.id)) /* a shrink waits for departures */
        gossip->hold = SHORTEST_HOLD;
    gossip->send_at = gossip->sent_at + gossip->hold;
    am__repair_overlay_by(link, now + AM__REPAIR_DELAY);
    am__drain_streams(link);
}

static bool is_valid(const struct am__link *link, const struct am__control_message *message)
{
    const struct am__news *news = &message->news;
    const struct am__cause *cause = &news->cause;
    if (message->rank < 0 || message->rank >= link->size)
        return false;
    return message->kind != AM__NEWS ||
           ((cause->status != AM_OK || news->failed_from == AM__NO_CALL) &&
            memchr(cause->call, 0, sizeof cause->call) &&
            memchr(cause->text, 0, sizeof cause->text) &&
            (news->first_leaver == AM__NO_LEAVER ||
             am__leaver_rank(news->first_leaver) < link->size));
}

void am__receive_message(struct am__link *link, struct am__control_message *message, int source)
{
    if (!is_valid(link, message))
        return;
    if (message->kind == AM__NEWS)
        merge_news(link, message, source);
    else if (message->kind == AM__HELLO)
        am__send_news(link, source);
    else if (message->kind == AM__NO_MEMBER)
        am__presume_left(link, source);
    else if (message->kind == AM__STATUS)
        am__receive_status(link, message);
    else if (message->kind == AM__VOTE)
        am__receive_vote(link, message);
    else if (message->kind == AM__ABSORB)
        am__absorb_envelopes(link, source);
}

int64_t am__gossip_timers(struct am__link *link, int64_t now)
{
    struct am__gossip *gossip = link->remote->gossip;
    if (now >= gossip->repair_at)
        am__repair_overlay(link);
    if (now >= gossip->send_at)
        send_wave(link, now);
    return gossip->repair_at < gossip->send_at ? gossip->repair_at : gossip->send_at;
}
