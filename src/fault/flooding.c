/* Spreads control messages: a rank passes what is new to it on to its neighbours, the ranks 1, 2,
 * 4, ... places away, and to any other that it is connected to. So news survives any one loss. */
#include "fault/control_message.h"
#include "fault/failure_state.h"
#include "fault/membership.h"
#include "transport/remote.h"

bool am__is_neighbour(const struct am__link *link, int rank)
{
    int ahead = (rank - link->rank + link->size) % link->size, behind = link->size - ahead;
    return ahead && (!(ahead & (ahead - 1)) || !(behind & (behind - 1)));
}

static void pass_on(const struct am__link *link, const struct am__control_message *message,
                    int source)
{
    struct am__network *network = link->remote->network;
    for (int rank = 0; rank < link->size; rank++)
        if (rank != source && !am__has_left(link, rank))
            network->ops->send(network, link->remote->peers[rank].process, message,
                               am__is_neighbour(link, rank));
}

static bool take_news(struct am__link *link, const struct am__control_message *message, int source)
{
    if (!am__is_news(link, message))
        return false;
    pass_on(link, message, source);
    if (message->kind == AM__STATUS_QUERY) {
        struct am__control_message answer = {.kind = AM__MEMBER};
        am__fill_message(link, &answer);
        am__is_news(link, &answer);
        pass_on(link, &answer, link->rank);
    }
    return true;
}

void am__flood(struct am__link *link, struct am__control_message *message)
{
    am__fill_message(link, message);
    take_news(link, message, link->rank);
}

void am__receive_message(struct am__link *link, const struct am__control_message *message,
                         int source)
{
    if (!take_news(link, message, source))
        return;
    am__apply_message(link, message);
    if (message->kind == AM__MEMBER && message->member.left)
        am__drain_leavers(link);
    /* A loss fails this rank's current call, which ranks nearer to the lost one may still expect
     * to finish. */
    if (message->kind == AM__GONE && am__has_failed(link, AM__ANY_CALL))
        am__flood(link, &(struct am__control_message){.kind = AM__FAILURE});
}
