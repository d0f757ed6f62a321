#include "transport/ucx/wire.h"

#include <string.h>

#include "transport/ucx/peer.h"

enum { MESSAGE_ID = 0, MOST_CHANNELS = 1 << 16 };

static void lend(struct worker *worker, struct channel *channel, struct parcel *parcel)
{
    parcel->worker = worker;
    parcel->channel = channel;
    am__list_append(&worker->flying, &parcel->node);
}

static void on_sent(void *request, ucs_status_t status, void *argument)
{
    struct parcel *parcel = argument;
    struct channel *channel = parcel->channel;
    if (request)
        ucp_request_free(request);
    parcel_return(&parcel->worker->pool, parcel);
    if (channel && status != UCS_OK)
        channel_end(channel);
}

/* UCX reads the label, like the data, until the send is complete. */
static void post(struct parcel *parcel, ucp_ep_h endpoint)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .flags = parcel->bytes ? UCP_AM_SEND_FLAG_REPLY : 0,
        .cb.send = on_sent,
        .user_data = parcel,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    struct worker *worker = parcel->worker;
    void *request = ucp_am_send_nbx(endpoint, MESSAGE_ID, &parcel->label, sizeof parcel->label,
                                    parcel->data, parcel->bytes, &parameters);
    if (UCS_PTR_IS_PTR(request))
        worker_stir(worker);
    else
        on_sent(NULL, UCS_PTR_STATUS(request), parcel);
}

static void send_on(struct channel *channel, struct parcel *parcel, ucp_ep_h endpoint, uint64_t tag)
{
    if (!parcel) {
        channel_end(channel);
        return;
    }
    parcel->label = (struct label){tag, channel->end.tag_in, channel->out.sent, channel->in.arrived,
                                   channel->in.freed};
    channel->in.reported = channel->in.freed;
    if (parcel->bytes) {
        channel->out.sent++;
        channel->out.spent += room_for(parcel->bytes);
    }
    lend(channel->worker, channel, parcel);
    post(parcel, endpoint);
}

void wire_send_data(struct channel *channel, struct parcel *parcel)
{
    send_on(channel, parcel, channel->peer->endpoint, channel->end.tag_out);
}

void wire_give_credit(struct channel *channel)
{
    wire_send_data(channel, parcel_take(&channel->worker->pool, 0));
}

/* The data says where to, as this end may not be open. */
static void send_receipt(struct channel *channel, const struct parcel *data)
{
    send_on(channel, parcel_take(&channel->worker->pool, 0), data->sender, data->label.reply_tag);
}

static void put_in_order(struct inbound *in, struct parcel *parcel)
{
    struct am__node *before = in->early.previous;
    while (before != &in->early && parcel_at(before)->label.number > parcel->label.number)
        before = before->previous;
    am__list_remove(&parcel->node);
    am__list_append(before->next, &parcel->node);
    AM__EACH (node, &in->early) {
        if (parcel_at(node)->label.number != in->arrived)
            break;
        am__list_remove(node);
        am__list_append(&in->ready, node);
        in->arrived++;
    }
}

static void on_fetched(void *request, ucs_status_t status, size_t bytes, void *argument)
{
    (void)bytes;
    struct parcel *parcel = argument;
    struct channel *channel = parcel->channel;
    if (request)
        ucp_request_free(request);
    if (channel && !channel->ended && status == UCS_OK) {
        put_in_order(&channel->in, parcel);
        if (parcel->label.number < channel->in.arrived)
            send_receipt(channel, parcel);
        channel_notify(channel);
        return;
    }
    parcel_return(&parcel->worker->pool, parcel);
    if (channel)
        channel_end(channel);
}

static void fetch(struct parcel *parcel, void *descriptor)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .cb.recv_am = on_fetched,
        .user_data = parcel,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    void *request = ucp_am_recv_data_nbx(parcel->worker->handle, descriptor, parcel->data,
                                         parcel->bytes, &parameters);
    if (!UCS_PTR_IS_PTR(request))
        on_fetched(NULL, UCS_PTR_STATUS(request), 0, parcel);
}

static bool fits_window(const struct inbound *in, size_t bytes)
{
    return bytes <= LARGEST_PARCEL && in->spent + room_for(bytes) <= in->freed + WINDOW;
}

static void take_data(struct channel *channel, const struct label *label, void *data, size_t bytes,
                      const ucp_am_recv_param_t *parameters)
{
    struct parcel *parcel =
        fits_window(&channel->in, bytes) ? parcel_take(&channel->worker->pool, bytes) : NULL;
    if (!parcel) {
        channel_end(channel);
        return;
    }
    channel->in.spent += room_for(bytes);
    parcel->label = *label;
    parcel->sender = parameters->reply_ep;
    lend(channel->worker, channel, parcel);
    if (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        fetch(parcel, data);
        return;
    }
    memcpy(parcel->data, data, bytes);
    on_fetched(NULL, UCS_OK, bytes, parcel);
}

static void take_report(struct channel *channel, const struct label *label)
{
    channel->out.arrived = am__max(channel->out.arrived, label->arrived);
    channel->out.freed = am__max(channel->out.freed, label->freed);
    channel_notify(channel);
}

static struct channel *addressee(struct worker *worker, uint64_t tag, bool has_data)
{
    struct channel *channel = channel_find(worker, tag);
    if (channel || !has_data || worker->channel_count >= MOST_CHANNELS ||
        channel_was_closed(worker, tag))
        return channel;
    return channel_create(worker, tag);
}

/* UCS_OK releases the message, and declines a rendezvous that has not been started. */
static ucs_status_t on_message(void *worker, const void *header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *parameters)
{
    struct label label;
    if (header_bytes != sizeof label ||
        (bytes && !(parameters->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)))
        return UCS_OK;
    memcpy(&label, header, sizeof label);
    struct channel *channel = addressee(worker, label.tag, bytes > 0);
    if (!channel || channel->ended)
        return UCS_OK;
    if (bytes)
        take_data(channel, &label, data, bytes, parameters);
    take_report(channel, &label);
    return UCS_OK;
}

ucs_status_t wire_listen(struct worker *worker)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = worker,
    };
    return ucp_worker_set_am_recv_handler(worker->handle, &handler);
}
