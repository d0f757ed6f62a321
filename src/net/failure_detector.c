/* Notices between processes. A rank keeps connections to the ranks 1, 2, 4, ... places away in each
 * of its communicators, and to any that it exchanges data with. News floods along them. */
#include <errno.h>

#include "fault/failure_state.h"
#include "fault/membership.h"
#include "net/service_thread.h"

/* Time for what a process said last, and the data that it sent, to arrive by other ways; and for a
 * neighbour's word that it exited, which a failed call to it cannot tell from a firewall. */
#define LAST_WORDS (300 * AM__MILLISECOND)
#define SECOND_OPINION (600 * AM__MILLISECOND)

void am__monitor(struct am__service *service, int process)
{
    struct am__net_peer *peer = &service->peers[process];
    if (process == service->self || peer->control.count || peer->dialing || peer->state)
        return;
    struct am__connect_params params = {.kind = AM__FOR_CONTROL, .process = service->self};
    peer->dialing = am__cm_dial(&service->manager, process, &peer->addresses, &params);
    am__wake_service(service);
}

static bool is_neighbour(const struct am__link *link, int rank)
{
    int ahead = (rank - link->rank + link->size) % link->size, behind = link->size - ahead;
    return ahead && (!(ahead & (ahead - 1)) || !(behind & (behind - 1)));
}

void am__monitor_neighbours(struct am__service *service, const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->remote->peers[rank].process;
        struct am__net_peer *peer = &service->peers[process];
        if (is_neighbour(link, rank) && process > service->self)
            am__monitor(service, process);
        if (peer->state && !peer->announce) {
            peer->announce = am__now();
            am__wake_service(service);
        }
    }
}

static void pass_on(struct am__service *service, const struct am__link *link,
                    const struct am__control_message *notice, int source)
{
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->remote->peers[rank].process;
        struct am__net_peer *peer = &service->peers[process];
        if (process == source || peer->state || am__has_left(link, rank))
            continue;
        if (is_neighbour(link, rank))
            am__monitor(service, process);
        if (peer->control.count || peer->dialing)
            am__control_send(&peer->control, notice, service->poller, am__control_tag(process));
    }
}

static bool take_news(struct am__service *service, struct am__link *link,
                      const struct am__control_message *notice, int source)
{
    if (!am__is_news(link, notice))
        return false;
    pass_on(service, link, notice, source);
    if (notice->kind == AM__STATUS_QUERY) {
        struct am__control_message answer = {.kind = AM__MEMBER};
        am__compose(link, &answer);
        am__is_news(link, &answer);
        pass_on(service, link, &answer, service->self);
    }
    return true;
}

void am__spread(struct am__service *service, struct am__link *link,
                struct am__control_message *notice)
{
    am__compose(link, notice);
    take_news(service, link, notice, service->self);
}

static void learn(struct am__service *service, struct am__link *link,
                  const struct am__control_message *notice, int source)
{
    if (!take_news(service, link, notice, source))
        return;
    am__hear(link, notice);
    if (notice->kind == AM__MEMBER && notice->member.left)
        am__drain_leavers(link);
    /* A loss fails this rank's current call, which ranks nearer to the lost one may still expect
     * to finish. */
    if (notice->kind == AM__GONE && am__has_failed(link, AM__ANY_CALL))
        am__spread(service, link, &(struct am__control_message){.kind = AM__FAILURE});
}

/* Returns the error that stopped it. */
static int read_all(struct am__service *service, int process, int index)
{
    int error;
    for (const struct am__control_message *notice;
         (notice = am__control_receive(&service->peers[process].control, index, &error));) {
        struct am__link *link = am__find_link(service, notice->communicator);
        if (link && am__rank_of_process(link, process) >= 0)
            learn(service, link, notice, process);
    }
    return error;
}

void am__read_control(struct am__service *service, int process, int index)
{
    struct am__control_connection *control = &service->peers[process].control;
    if (index >= control->count)
        return;
    am__control_flush(control, service->poller, am__control_tag(process));
    int error = read_all(service, process, index);
    if (error == EAGAIN)
        return;
    control->hung_up |= error == ESHUTDOWN;
    bool by_peer = error == ESHUTDOWN || error == ECONNRESET;
    /* Its last words may yet come on the other connection, so that one must end too. */
    if (by_peer && control->count == 2 && !control->muted)
        am__control_mute(control, index, service->poller);
    else if (control->hung_up)
        am__lose_peer(service, process, AM__EXITED, error);
    else if (by_peer && am__tcp_silence(control->sockets[index]) > AM__LONGEST_SILENCE / 2)
        am__lose_peer(service, process, AM__UNREACHABLE, ETIMEDOUT); /* it gave up first */
    else
        am__lose_peer(service, process, by_peer ? AM__RESET : AM__UNREACHABLE, error);
}

void am__lose_peer(struct am__service *service, int process, int state, int error)
{
    struct am__net_peer *peer = &service->peers[process];
    /* If it lives, an orderly close would tell it that this process has exited. */
    for (int i = 0; i < peer->control.count && state != AM__EXITED; i++)
        am__reset_on_close(peer->control.sockets[i]);
    am__control_close(&peer->control, service->poller);
    if (peer->state)
        return;
    peer->state = state;
    peer->error = error;
    peer->announce = am__now() + (state == AM__UNREACHABLE ? SECOND_OPINION : LAST_WORDS);
}

/* The kernel's own timeout is not enough, as it starts afresh when a notice is sent. */
int64_t am__drop_silent_peers(struct am__service *service, int64_t now)
{
    if (now < service->next_silence_check)
        return service->next_silence_check;
    int64_t longest = 0;
    for (int process = 0; process < service->size; process++) {
        const struct am__control_connection *control = &service->peers[process].control;
        int64_t silence =
            control->count && !control->muted ? am__tcp_silence(control->sockets[0]) : 0;
        if (silence >= AM__LONGEST_SILENCE)
            am__lose_peer(service, process, AM__UNREACHABLE, ETIMEDOUT);
        else if (silence > longest)
            longest = silence;
    }
    return service->next_silence_check = now + AM__LONGEST_SILENCE - longest;
}

static void announce_loss(struct am__service *service, struct am__link *link, int rank)
{
    const struct am__net_peer *peer = &service->peers[link->remote->peers[rank].process];
    struct am__control_message notice = {AM__GONE, rank, link->desc.id,
                                         .gone = {peer->state, link->rank, peer->error}};
    if (!am__has_left(link, rank))
        learn(service, link, &notice, service->self);
}

int64_t am__announce_losses(struct am__service *service, int64_t now)
{
    int64_t next = AM__NEVER;
    for (int process = 0; process < service->size; process++) {
        int64_t due = service->peers[process].announce;
        if (due > now && due < next)
            next = due;
        if (!due || due > now)
            continue;
        service->peers[process].announce = 0;
        for (struct am__link *link = service->links; link; link = link->remote->next_registered)
            for (int rank = 0; rank < link->size; rank++)
                if (link->remote->peers[rank].process == process)
                    announce_loss(service, link, rank);
    }
    return next;
}
