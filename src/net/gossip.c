/* Notices between processes. A rank keeps connections to the ranks 1, 2, 4, ... places away in each
 * of its communicators, and to any that it exchanges data with. News floods along them. */
#include <errno.h>

#include "link/health.h"
#include "net/station.h"
#include "net/tcp.h"

/* Time for what a process said last, and the data that it sent, to arrive by other ways; and for a
 * neighbour's word that it exited, which a failed call to it cannot tell from a firewall. */
#define LAST_WORDS (300 * AM__MILLISECOND)
#define SECOND_OPINION (600 * AM__MILLISECOND)

void am__befriend(struct am__station *station, int process)
{
    struct am__contact *contact = &station->contacts[process];
    if (process == station->self || contact->post.count || contact->dialing || contact->fate)
        return;
    struct am__purpose purpose = {.errand = AM__FOR_NOTICES, .process = station->self};
    contact->dialing = am__porter_dial(&station->porter, process, &contact->addresses, &purpose);
    am__nudge(station);
}

static bool is_neighbour(const struct am__link *link, int rank)
{
    int ahead = (rank - link->rank + link->size) % link->size, behind = link->size - ahead;
    return ahead && (!(ahead & (ahead - 1)) || !(behind & (behind - 1)));
}

void am__befriend_neighbours(struct am__station *station, const struct am__link *link)
{
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->far->seats[rank].process;
        struct am__contact *contact = &station->contacts[process];
        if (is_neighbour(link, rank) && process > station->self)
            am__befriend(station, process);
        if (contact->fate && !contact->announce) {
            contact->announce = am__now();
            am__nudge(station);
        }
    }
}

static void pass_on(struct am__station *station, const struct am__link *link,
                    const struct am__notice *notice, int source)
{
    for (int rank = 0; rank < link->size; rank++) {
        int process = link->far->seats[rank].process;
        struct am__contact *contact = &station->contacts[process];
        if (process == source || contact->fate || am__has_left(link, rank))
            continue;
        if (is_neighbour(link, rank))
            am__befriend(station, process);
        if (contact->post.count || contact->dialing)
            am__post_send(&contact->post, notice, station->epoll, am__post_tag(process));
    }
}

static bool take_news(struct am__station *station, struct am__link *link,
                      const struct am__notice *notice, int source)
{
    if (!am__is_news(link, notice))
        return false;
    pass_on(station, link, notice, source);
    if (notice->kind == AM__ROLL_CALL) {
        struct am__notice answer = {.kind = AM__MEMBER};
        am__compose(link, &answer);
        am__is_news(link, &answer);
        pass_on(station, link, &answer, station->self);
    }
    return true;
}

void am__spread(struct am__station *station, struct am__link *link, struct am__notice *notice)
{
    am__compose(link, notice);
    take_news(station, link, notice, station->self);
}

static void learn(struct am__station *station, struct am__link *link,
                  const struct am__notice *notice, int source)
{
    if (!take_news(station, link, notice, source))
        return;
    am__hear(link, notice);
    if (notice->kind == AM__MEMBER && notice->member.left)
        am__absorb_from_leavers(link);
    /* A loss fails this rank's current call, which ranks nearer to the lost one may still expect
     * to finish. */
    if (notice->kind == AM__GONE && am__has_failed(link, AM__ANY_CALL))
        am__spread(station, link, &(struct am__notice){.kind = AM__FAILURE});
}

/* Returns the error that stopped it. */
static int read_all(struct am__station *station, int process, int index)
{
    int error;
    for (const struct am__notice *notice;
         (notice = am__post_receive(&station->contacts[process].post, index, &error));) {
        struct am__link *link = am__find_link(station, notice->communicator);
        if (link && am__rank_of_process(link, process) >= 0)
            learn(station, link, notice, process);
    }
    return error;
}

void am__read_post(struct am__station *station, int process, int index)
{
    struct am__post *post = &station->contacts[process].post;
    if (index >= post->count)
        return;
    am__post_flush(post, station->epoll, am__post_tag(process));
    int error = read_all(station, process, index);
    if (error == EAGAIN)
        return;
    post->hung_up |= error == ESHUTDOWN;
    bool by_peer = error == ESHUTDOWN || error == ECONNRESET;
    /* Its last words may yet come on the other connection, so that one must end too. */
    if (by_peer && post->count == 2 && !post->muted)
        am__post_mute(post, index, station->epoll);
    else if (post->hung_up)
        am__lose_contact(station, process, AM__EXITED, error);
    else if (by_peer && am__tcp_silence(post->sockets[index]) > AM__LONGEST_SILENCE / 2)
        am__lose_contact(station, process, AM__UNREACHABLE, ETIMEDOUT); /* it gave up first */
    else
        am__lose_contact(station, process, by_peer ? AM__RESET : AM__UNREACHABLE, error);
}

void am__lose_contact(struct am__station *station, int process, int fate, int error)
{
    struct am__contact *contact = &station->contacts[process];
    /* If it lives, an orderly close would tell it that this process has exited. */
    for (int i = 0; i < contact->post.count && fate != AM__EXITED; i++)
        am__tcp_reset_on_close(contact->post.sockets[i]);
    am__post_close(&contact->post, station->epoll);
    if (contact->fate)
        return;
    contact->fate = fate;
    contact->error = error;
    contact->announce = am__now() + (fate == AM__UNREACHABLE ? SECOND_OPINION : LAST_WORDS);
}

/* The kernel's own timeout is not enough, as it starts afresh when a notice is sent. */
int64_t am__drop_silent_contacts(struct am__station *station, int64_t now)
{
    if (now < station->next_silence_check)
        return station->next_silence_check;
    int64_t longest = 0;
    for (int process = 0; process < station->size; process++) {
        const struct am__post *post = &station->contacts[process].post;
        int64_t silence = post->count && !post->muted ? am__tcp_silence(post->sockets[0]) : 0;
        if (silence >= AM__LONGEST_SILENCE)
            am__lose_contact(station, process, AM__UNREACHABLE, ETIMEDOUT);
        else if (silence > longest)
            longest = silence;
    }
    return station->next_silence_check = now + AM__LONGEST_SILENCE - longest;
}

static void announce_loss(struct am__station *station, struct am__link *link, int rank)
{
    const struct am__contact *contact = &station->contacts[link->far->seats[rank].process];
    struct am__notice notice = {AM__GONE, rank, link->site.id,
                                .gone = {contact->fate, link->rank, contact->error}};
    if (!am__has_left(link, rank))
        learn(station, link, &notice, station->self);
}

int64_t am__announce_losses(struct am__station *station, int64_t now)
{
    int64_t next = AM__NEVER;
    for (int process = 0; process < station->size; process++) {
        int64_t due = station->contacts[process].announce;
        if (due > now && due < next)
            next = due;
        if (!due || due > now)
            continue;
        station->contacts[process].announce = 0;
        for (struct am__link *link = station->links; link; link = link->far->next_enrolled)
            for (int rank = 0; rank < link->size; rank++)
                if (link->far->seats[rank].process == process)
                    announce_loss(station, link, rank);
    }
    return next;
}
