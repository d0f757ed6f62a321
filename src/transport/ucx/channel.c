#include "transport/ucx/channel.h"

#include <stdlib.h>

struct channel *channel_find(struct worker *worker, uint64_t tag_in)
{
    AM__EACH (node, &worker->channels[tag_in % BUCKETS]) {
        struct channel *channel = AM__ITEM(node, struct channel, node);
        if (channel->end.tag_in == tag_in)
            return channel;
    }
    return NULL;
}

struct channel *channel_create(struct worker *worker, uint64_t tag_in)
{
    struct channel *channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (struct channel){.worker = worker, .end.tag_in = tag_in};
    am__list_init(&channel->in.ready);
    am__list_init(&channel->in.early);
    am__list_append(&worker->channels[tag_in % BUCKETS], &channel->node);
    worker->channel_count++;
    return channel;
}

void channel_destroy(struct channel *channel)
{
    struct worker *worker = channel->worker;
    AM__EACH (node, &worker->flying)
        if (parcel_at(node)->channel == channel)
            parcel_at(node)->channel = NULL;
    parcels_free(&channel->in.ready);
    parcels_free(&channel->in.early);
    worker->closed_tags[worker->closed_count++ % REMEMBERED_TAGS] = channel->end.tag_in;
    worker->channel_count--;
    am__list_remove(&channel->node);
    free(channel);
}

bool channel_was_closed(const struct worker *worker, uint64_t tag_in)
{
    for (size_t i = 0; i < am__min(worker->closed_count, REMEMBERED_TAGS); i++)
        if (worker->closed_tags[i] == tag_in)
            return true;
    return false;
}

bool channel_has_room(const struct channel *channel, size_t bytes)
{
    return channel->out.spent + room_for(bytes) <= channel->out.freed + WINDOW;
}

/* Once the stream has ended, waiting cannot help. */
bool channel_is_settled(const struct channel *channel)
{
    return channel->out.arrived >= channel->out.sent || channel->ended;
}

/* An owner who waits only to settle has room all along, and must not be woken for that. */
static bool worth_sending(const struct channel *channel)
{
    if (channel->out.settling && channel_is_settled(channel))
        return true;
    return (channel->out.stalled || !channel->out.settling) &&
           channel_has_room(channel, LARGEST_PARCEL);
}

void channel_notify(struct channel *channel)
{
    if ((channel->wakes_for_receiving && (channel->ended || !am__list_empty(&channel->in.ready))) ||
        (channel->wakes_for_sending && (channel->ended || worth_sending(channel)))) {
        channel->wakes_for_receiving = channel->wakes_for_sending = false;
        channel->out.settling = false; /* or an owner who gave up would be woken for ever */
        channel->end.wake(channel->end.doorbell);
    }
}

void channel_end(struct channel *channel)
{
    channel->ended = true;
    channel_notify(channel);
}
