#include "fault/detector.h"

#include "fault/control_message.h"
#include "os/clock.h"
#include "transport/remote.h"

/* By then the network has told of a peer that has left or exited. */
#define EXPLANATION_TIME (2 * AM__SECOND)

void am__check_liveness(struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++) {
        struct am__member *member = &link->members[rank];
        /* `left` is read again, as the rank may have left properly and exited in between. */
        if (am__is_remote(link, rank) || !atomic_load(&member->arrived) ||
            am__has_left(link, rank) || am__arena_alive(link->arena, member->process) ||
            am__has_left(link, rank))
            continue;
        struct am__text text = {0};
        am__append_rank(&text, link, rank);
        am__set_peer_state(link, rank,
                           AM__EXITED); /* first, so that whoever sees the failure knows who */
        am__report_failure(link, am__fail(AM_ERR_DEAD, "%s exited", text.chars),
                           atomic_load(&member->finished) + 1, "", 0);
    }
}

/* A peer that left after the collective at hand has sent its part, so that was lost on the way. */
static bool is_explained(const struct am__link *link, const struct am__connection *conn)
{
    return am__has_left(link, conn->peer) &&
           (conn->channel != AM__COLL_DATA ||
            atomic_load(&link->members[conn->peer].finished) < am__next_collective(link));
}

void am__check_connections(struct am__link *link, int64_t now)
{
    for (struct am__connection *conn = link->remote->used; conn; conn = conn->next_used) {
        if (!conn->ended || now - conn->ended < EXPLANATION_TIME || is_explained(link, conn) ||
            am__has_failed(link, AM__ANY_CALL))
            continue;
        struct am__transport transport = am__transport_to(link, conn->peer);
        am__report_now(link, am__fail(AM_ERR_UNREACHABLE,
                                      "the %s connection between rank %d and rank %d broke%s%s",
                                      transport.name, link->rank, conn->peer,
                                      transport.failure ? ": " : "",
                                      transport.failure ? transport.failure : ""));
    }
}

void am__report_loss(struct am__link *link, int rank, int state, int error)
{
    struct am__control_message message = {AM__GONE, rank, link->desc.id,
                                          .gone = {state, link->rank, error}};
    if (!am__has_left(link, rank))
        am__receive_message(link, &message, link->rank);
}
