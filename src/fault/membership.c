#include "fault/membership.h"

#include <stdlib.h>

#include "fault/absorption.h"
#include "fault/overlay.h"
#include "os/clock.h"

/* How long a rank that leaves waits while none of what it has sent arrives. */
#define DELIVERY_PATIENCE (2 * AM__SECOND)
#define LONGEST_DELIVERY_NAP (5 * AM__MILLISECOND)

am_status am__enter(struct am__link *link)
{
    link->fail = am__report_now;
    if (!link->remote)
        return AM_OK;
    struct am__gossip *gossip = link->remote->gossip = malloc(sizeof *gossip);
    AM__CHECK_ALLOC(gossip);
    *gossip =
        (struct am__gossip){.known = {.failed_from = AM__NO_CALL, .first_leaver = AM__NO_LEAVER},
                            .send_at = AM__NEVER,
                            .repair_at = AM__NEVER};
    am__remote_register(link);
    return AM_OK;
}

void am__note_all_registered(struct am__link *link)
{
    if (link->remote)
        atomic_store(&link->remote->gossip->all_registered, true);
}

static size_t undelivered_bytes(const struct am__link *link)
{
    size_t bytes = 0;
    for (const struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        struct am__stream *stream = atomic_load(&conn->stream);
        if (conn->out.frames && !conn->ended && stream->ops->finish &&
            !am__has_left(link, conn->peer))
            bytes += stream->ops->finish(stream);
    }
    return bytes;
}

/* Sends have succeeded whose bytes are still in this host's kernel. The peers have been told that
 * this rank leaves, so their networks take the bytes, whether or not they are in a call. */
static void await_delivery(struct am__link *link)
{
    size_t least = SIZE_MAX;
    int64_t deadline = 0, nap = 50 * AM__MICROSECOND;
    for (size_t bytes; !am__has_failed(link, AM__ANY_CALL) && (bytes = undelivered_bytes(link));) {
        if (bytes < least)
            deadline = am__now() + DELIVERY_PATIENCE;
        else if (am__now() >= deadline)
            return;
        least = am__min(least, bytes);
        struct am__doorbell_set doorbells = {0};
        am__doorbell_arm(&doorbells, &link->doorbells[link->rank]);
        am__doorbells_sleep(&doorbells, nap);
        nap += nap < LONGEST_DELIVERY_NAP ? nap / 2 : 0;
    }
}

void am__presume_left(struct am__link *link, int rank)
{
    if (!am__is_remote(link, rank) || am__has_left(link, rank))
        return;
    am__mark_left(link, rank);
    link->remote->gossip->losses++;
    am__repair_overlay_by(link, 0);
    am__drain_streams(link);
}

/* To all that are connected, since each would take the end of its connection for a death. */
static void announce_departure(struct am__link *link)
{
    struct am__gossip *gossip = am__lock_gossip(link);
    struct am__rank_set neighbours = {0};
    am__publish_failure(link); /* another rank of this host may not have told of it yet */
    am__mark_left(link, link->rank);
    gossip->known.first_leaver = atomic_load(&link->control->first_leaver);
    am__add_rank(&gossip->known.left, link->rank);
    am__publish_news(link);
    for (int i = 0; i < gossip->neighbour_count; i++)
        am__add_rank(&neighbours, gossip->neighbours[i]);
    for (int rank = 0; rank < link->size; rank++)
        if (!am__has_rank(&neighbours, rank) && !am__has_left(link, rank))
            am__send_news(link, rank);
    am__unlock_gossip(link);
}

void am__leave(struct am__link *link)
{
    struct am__remote *remote = link->remote;
    pthread_mutex_lock(&link->report_lock); /* an abort that woke our caller may not be over */
    pthread_mutex_unlock(&link->report_lock);
    if (remote && remote->registered) {
        announce_departure(link);
        am__wake_all(link);
        await_delivery(link);
        remote->network->ops->unregister_link(remote->network, link);
        free(remote->gossip);
    }
    am__link_detach(link);
}
