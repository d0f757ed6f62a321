/* Watches processes on other hosts for the failure detector. It keeps a control connection to each
 * neighbour and to each partner for data, and tells from how that ends whether the process has
 * exited or cannot be reached. */
#include <errno.h>

#include "fault/overlay.h"
#include "net/service_thread.h"

/* Time for what a process said last, and the data that it sent, to arrive by other ways; and for a
 * neighbour's word that it exited, which a failed dial cannot tell from a firewall. */
#define FINAL_MESSAGES_TIME (300 * AM__MILLISECOND)
#define CORROBORATION_TIME (600 * AM__MILLISECOND)

static const struct am__loss timed_out = {AM__UNREACHABLE, ETIMEDOUT, AM__BROKEN};
static const struct am__loss was_reset = {AM__RESET, ECONNRESET, AM__BROKEN};

void am__monitor(struct am__network *network, int process, bool again)
{
    struct am__service *service = (struct am__service *)network;
    struct am__net_peer *peer = &service->peers[process];
    if (process == service->self || peer->control.count || peer->dialing ||
        (peer->loss.state && (!again || peer->loss.state == AM__EXITED)))
        return;
    struct am__connect_params params = {.kind = AM__FOR_CONTROL, .process = service->self};
    peer->dialing = am__cm_dial(&service->manager, process, &peer->addresses, &params);
    am__wake_service(service);
}

void am__need_peer(struct am__network *network, struct am__link *link, int peer)
{
    int process = link->remote->peers[peer].process;
    struct am__net_peer *known = &((struct am__service *)network)->peers[process];
    if (am__has_rank(&link->remote->gossip->needed, peer))
        return;
    am__add_rank(&link->remote->gossip->needed, peer);
    /* A dial that went unanswered may have failed nothing then, and may succeed now. */
    if (known->loss.kind == AM__UNANSWERED && !known->report_at)
        known->loss = (struct am__loss){0};
    if (!am__has_left(link, peer))
        am__monitor(network, process, false);
}

bool am__is_lost(struct am__network *network, int process)
{
    return ((struct am__service *)network)->peers[process].loss.state;
}

void am__send_control(struct am__network *network, int process,
                      const struct am__control_message *message)
{
    struct am__service *service = (struct am__service *)network;
    struct am__net_peer *peer = &service->peers[process];
    if (peer->control.count || (peer->dialing && !peer->loss.state))
        am__control_send(&peer->control, message, service->poller, am__control_tag(process));
}

static void schedule_report(struct am__service *service, int process, int64_t time)
{
    service->peers[process].report_at = time;
    service->next_report = time < service->next_report ? time : service->next_report;
}

void am__monitor_link(struct am__service *service, struct am__link *link)
{
    am__start_overlay(link);
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->remote->peers[rank].process;
        if (service->peers[process].loss.state && !service->peers[process].report_at) {
            schedule_report(service, process, am__now());
            am__wake_service(service);
        }
    }
}

static void report_loss(struct am__service *service, int process)
{
    service->peers[process].report_at = 0;
    EACH_LINK (link, service) {
        int rank = am__rank_of_process(link, process);
        if (rank >= 0)
            am__report_loss(link, rank, &service->peers[process].loss);
    }
}

void am__add_control_socket(struct am__service *service, const struct am__new_connection *made)
{
    int process = made->process;
    struct am__net_peer *peer = &service->peers[process];
    /* Each end dials once, so a third socket means that the other has given up on the first two. */
    if (peer->control.count == AM__COUNT(peer->control.sockets))
        am__lose_peer(service, process, was_reset);
    if (peer->report_at && peer->loss.kind == AM__BROKEN)
        report_loss(service, process);
    peer->loss = (struct am__loss){0};
    peer->report_at = 0;
    am__allow_slow_reader(made->socket); /* a stopped process reads nothing */
    if (!am__control_add(&peer->control, made->socket, made->tls, service->poller,
                         am__control_tag(process)))
        am__fail_links(service, ENOMEM);
    if (service->said_goodbye) /* or the end of this connection would tell of a death */
        am__send_control(&service->network, process,
                         &(struct am__control_message){.kind = AM__GOODBYE});
    am__for_links_with(service, process, am__rank_connected);
}

/* Returns the error that stopped it. */
static int read_all(struct am__service *service, int process, int index)
{
    struct am__net_peer *peer = &service->peers[process];
    int error;
    for (struct am__control_message message;
         !(error = am__control_receive(&peer->control, index, &message));) {
        struct am__link *link = am__find_link(service, message.communicator);
        int rank = link ? am__rank_of_process(link, process) : -1;
        if (message.kind == AM__GOODBYE)
            peer->said_goodbye = true;
        else if (rank >= 0)
            am__receive_message(link, &message, rank);
        else if (!link && message.kind == AM__HELLO && message.all_registered &&
                 !service->said_goodbye)
            am__send_control(
                &service->network, process,
                &(struct am__control_message){AM__NO_MEMBER, .communicator = message.communicator});
    }
    return error;
}

/* A proxy that restarts closes both sides in order, so behind one that proves no exit. */
static bool is_forwarded(const struct am__service *service, int process)
{
    return service->peers[process].addresses.is_forwarded ||
           service->peers[service->self].addresses.is_forwarded;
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
    if (error == EBADMSG)
        am__for_links_with(service, process, am__report_alteration);
    control->hung_up |= error == ESHUTDOWN;
    bool by_peer = error == ESHUTDOWN || error == ECONNRESET;
    /* Its last messages may yet come on the other connection, so that one must end too. */
    if (by_peer && control->count == 2 && !control->muted) {
        am__control_mute(control, index, service->poller);
        service->next_silence_check = 0;
        return;
    }
    if (service->peers[process].said_goodbye)
        am__lose_peer(service, process, (struct am__loss){AM__EXITED, error, AM__CLOSED});
    else if (control->hung_up && !is_forwarded(service, process))
        am__lose_peer(service, process, (struct am__loss){AM__EXITED, error, AM__BROKEN});
    else if (by_peer && am__tcp_silence(control->sockets[index]) > AM__LONGEST_SILENCE / 2)
        am__lose_peer(service, process, timed_out); /* it gave up first */
    else
        am__lose_peer(service, process,
                      (struct am__loss){by_peer ? AM__RESET : AM__UNREACHABLE, error, AM__BROKEN});
}

void am__lose_peer(struct am__service *service, int process, struct am__loss loss)
{
    struct am__net_peer *peer = &service->peers[process];
    /* If it lives, an orderly close would tell it that this process has exited. */
    for (int i = 0; i < peer->control.count && loss.state != AM__EXITED; i++)
        am__reset_on_close(peer->control.sockets[i]);
    am__control_close(&peer->control, service->poller);
    if (peer->loss.state)
        return;
    peer->loss = loss;
    schedule_report(service, process,
                    am__now() + (loss.kind == AM__BROKEN && loss.state != AM__UNREACHABLE
                                     ? FINAL_MESSAGES_TIME
                                     : CORROBORATION_TIME));
    am__for_links_with(service, process, am__suspect_rank);
}

/* The kernel's keep-alive is not enough, as it sends no probes while a message is on its way. */
int64_t am__drop_silent_peers(struct am__service *service, int64_t now)
{
    if (now < service->next_silence_check)
        return service->next_silence_check;
    int64_t longest = 0;
    for (int process = 0; process < service->size; process++) {
        const struct am__control_connection *control = &service->peers[process].control;
        int64_t silence =
            control->count && !control->muted ? am__tcp_silence(control->sockets[0]) : 0;
        /* If only one of two sockets was ended, the other never would be. */
        if (control->muted)
            silence = now - control->muted +
                      (control->hung_up ? 0 : AM__LONGEST_SILENCE - CORROBORATION_TIME);
        if (silence >= AM__LONGEST_SILENCE)
            am__lose_peer(service, process, control->muted ? was_reset : timed_out);
        else if (silence > longest)
            longest = silence;
    }
    return service->next_silence_check = now + AM__LONGEST_SILENCE - longest;
}

int64_t am__report_losses(struct am__service *service, int64_t now)
{
    if (now < service->next_report)
        return service->next_report;
    service->next_report = AM__NEVER;
    for (int process = 0; process < service->size; process++) {
        int64_t due = service->peers[process].report_at;
        if (due > now)
            schedule_report(service, process, due);
        else if (due)
            report_loss(service, process);
    }
    return service->next_report;
}
