/* Watches processes on other hosts for the failure detector. It keeps a control connection to each
 * neighbour and to each partner for data, and tells from how that ends whether the process has
 * exited or cannot be reached. */
#include <errno.h>

#include "fault/detector.h"
#include "net/service_thread.h"

/* Time for what a process said last, and the data that it sent, to arrive by other ways; and for a
 * neighbour's word that it exited, which a failed call to it cannot tell from a firewall. */
#define FINAL_MESSAGES_TIME (300 * AM__MILLISECOND)
#define CORROBORATION_TIME (600 * AM__MILLISECOND)

void am__monitor(struct am__service *service, int process)
{
    struct am__net_peer *peer = &service->peers[process];
    if (process == service->self || peer->control.count || peer->dialing || peer->state)
        return;
    struct am__connect_params params = {.kind = AM__FOR_CONTROL, .process = service->self};
    peer->dialing = am__cm_dial(&service->manager, process, &peer->addresses, &params);
    am__wake_service(service);
}

void am__monitor_neighbours(struct am__service *service, const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->remote->peers[rank].process;
        struct am__net_peer *peer = &service->peers[process];
        if (am__is_neighbour(link, rank) && process > service->self)
            am__monitor(service, process);
        if (peer->state && !peer->announce) {
            peer->announce = am__now();
            am__wake_service(service);
        }
    }
}

void am__send_control(struct am__network *network, int process,
                      const struct am__control_message *message, bool connects)
{
    struct am__service *service = (struct am__service *)network;
    struct am__net_peer *peer = &service->peers[process];
    if (connects)
        am__monitor(service, process);
    if (!peer->state && (peer->control.count || peer->dialing))
        am__control_send(&peer->control, message, service->poller, am__control_tag(process));
}

/* Returns the error that stopped it. */
static int read_all(struct am__service *service, int process, int index)
{
    int error;
    for (const struct am__control_message *message;
         (message = am__control_receive(&service->peers[process].control, index, &error));) {
        struct am__link *link = am__find_link(service, message->communicator);
        int rank = link ? am__rank_of_process(link, process) : -1;
        if (rank >= 0)
            am__receive_message(link, message, rank);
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
    /* Its last messages may yet come on the other connection, so that one must end too. */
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
    peer->announce =
        am__now() + (state == AM__UNREACHABLE ? CORROBORATION_TIME : FINAL_MESSAGES_TIME);
}

/* The kernel's own timeout is not enough, as it starts afresh when a control message is sent. */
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
                    am__report_loss(link, rank, service->peers[process].state,
                                    service->peers[process].error);
    }
    return next;
}
