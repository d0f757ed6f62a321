#include "fault/detector.h"

#include <errno.h>
#include <stdio.h>

#include "fault/consensus.h"
#include "fault/membership.h"
#include "fault/overlay.h"
#include "os/clock.h"

/* By then the network has told of a peer that has left or exited. */
#define EXPLANATION_TIME (2 * AM__SECOND)
#define LIVENESS_INTERVAL (50 * AM__MILLISECOND)

void am__check_liveness(struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++) {
        struct am__member *member = &link->members[rank];
        /* `left` is read again, as the rank may have left properly and exited in between. */
        if (am__is_remote(link, rank) || !atomic_load(&member->arrived) ||
            (atomic_load(&member->state) & AM__EXITED &&
             am__has_failed(link, atomic_load(&member->finished) + 1)) ||
            am__has_left(link, rank) || am__arena_alive(link->arena, member->process) ||
            am__has_left(link, rank))
            continue;
        struct am__text text = {0};
        am__append_rank(&text, link, rank);
        atomic_fetch_or(&member->state, AM__EXITED); /* first, so that the failure names it */
        am__report_failure(link, am__fail(AM_ERR_DEAD, "%s exited", text.chars),
                           atomic_load(&member->finished) + 1, "", 0);
    }
}

void am__share_liveness_check(struct am__link *link, int64_t now)
{
    /* Relaxed: it only spares work. In another time namespace, a rank may have written any time. */
    int64_t last = atomic_load_explicit(&link->control->liveness_checked, memory_order_relaxed);
    if ((now - last >= LIVENESS_INTERVAL || last - now >= LIVENESS_INTERVAL) &&
        atomic_compare_exchange_strong(&link->control->liveness_checked, &last, now))
        am__check_liveness(link);
}

/* If all that have left did so after the collective at hand, a part of it was lost on the way. */
static bool is_explained(const struct am__link *link, const struct am__connection *conn)
{
    return am__has_left(link, conn->peer) &&
           (conn->channel > AM__RESULTS || am__early_leaver(link, am__next_collective(link)) >= 0);
}

/* With the network's lock, under which am__report_failure cannot be used. */
static void fail_by_loss(struct am__link *link, int rank, const struct am__loss *loss)
{
    struct am__cause cause = {.status = loss->state == AM__UNREACHABLE ? AM_ERR_UNREACHABLE
                                                                       : AM_ERR_DEAD};
    struct am__text text = {0};
    am__append_rank(&text, link, rank);
    if (loss->state == AM__RESET)
        am__append(&text, " exited, or its connection to rank %d was reset", link->rank);
    else if (loss->state == AM__EXITED)
        am__append(&text, " exited");
    else
        am__append(&text, " cannot be reached from rank %d: %s", link->rank, strerror(loss->error));
    snprintf(cause.text, sizeof cause.text, "%s", text.chars);
    /* A goodbye without the rank's own news is no proof for a shrink: it may have come back from
     * one that went on without this rank. */
    bool missed_news =
        loss->state == AM__EXITED && loss->kind == AM__CLOSED && am__is_remote(link, rank);
    atomic_fetch_or(&link->members[rank].state, (int)(missed_news ? AM__RESET : loss->state));
    /* A rank on this host has told exactly how far it came. */
    am__adopt_cause(link, &cause,
                    am__is_remote(link, rank) ? am__next_collective(link)
                                              : atomic_load(&link->members[rank].finished) + 1);
    am__publish_failure(link);
}

/* Where one rank has vanished unannounced, all may have. The overlay would find that out a few at a
 * time, so the rest are dialed at once. */
static void fail_if_only_cut_ranks_remain(struct am__link *link)
{
    const struct am__gossip *gossip = am__lock_gossip(link);
    int cut = link->size - 1;
    while (cut >= 0 && (!am__has_rank(&gossip->cut, cut) || am__has_left(link, cut)))
        cut--;
    bool others_remain = false;
    for (int rank = 0; cut >= 0 && rank < link->size; rank++) {
        if (rank == link->rank || am__has_left(link, rank) || am__has_rank(&gossip->cut, rank))
            continue;
        others_remain = true;
        am__monitor_rank(link, rank, false);
    }
    if (cut >= 0 && !others_remain)
        fail_by_loss(link, cut, &(struct am__loss){AM__UNREACHABLE, ETIMEDOUT, AM__UNANSWERED});
    am__unlock_gossip(link);
}

/* A failure that starts with a later collective does not end the wait for what was lost here. */
void am__check_connections(struct am__link *link, int64_t now, bool awaits_anyone)
{
    if (awaits_anyone && am__anyone_left(link))
        fail_if_only_cut_ranks_remain(link);
    for (struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        /* Its dial has given up. That fails nothing by itself if the peer is then heard from. */
        if (!conn->ended && conn->dials && am__connection_exhausted(conn))
            conn->ended = now;
        if (!conn->ended || now - conn->ended < EXPLANATION_TIME || is_explained(link, conn) ||
            am__has_failed(link, am__next_collective(link)))
            continue;
        struct am__transport transport = am__transport_to(link, conn->peer);
        am__report_now(link, am__fail(AM_ERR_UNREACHABLE,
                                      "the %s connection between rank %d and rank %d broke%s%s",
                                      transport.name, link->rank, conn->peer,
                                      transport.failure ? ": " : "",
                                      transport.failure ? transport.failure : ""));
    }
}

void am__suspect_rank(struct am__link *link, int rank)
{
    struct am__gossip *gossip = link->remote->gossip;
    if (am__has_left(link, rank) || am__has_left(link, link->rank))
        return;
    am__repair_overlay_by(link, 0);
    /* Others may be holding back the news that it has left. */
    if (am__anyone_left(link) && am__has_rank(&gossip->needed, rank)) {
        gossip->known.inquiry++;
        am__publish_news(link);
    }
}

/* A rank that leaves tells only those connected to it, and they may leave at the same time. So once
 * ranks have begun to leave, one that is simply not there any more is no failure. Had it died,
 * those who watched it would have said so. */
void am__report_loss(struct am__link *link, int rank, const struct am__loss *loss)
{
    struct am__gossip *gossip = link->remote->gossip;
    bool may_have_left = am__anyone_left(link) && am__is_remote(link, rank);
    if (am__has_left(link, rank) || am__has_left(link, link->rank))
        return;
    if (may_have_left && loss->kind == AM__CLOSED && !atomic_load(&link->members[rank].state)) {
        am__presume_left(link, rank);
        return;
    }
    am__add_rank(&gossip->cut, rank);
    am__send_vote(link);
    if (!may_have_left || loss->kind != AM__UNANSWERED || am__has_rank(&gossip->needed, rank))
        fail_by_loss(link, rank, loss);
}
