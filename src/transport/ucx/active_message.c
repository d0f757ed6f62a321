#include "transport/ucx/active_message.h"

#include <string.h>

#include "transport/ucx/peer.h"

enum { MESSAGE_ID = 0 };

static void track_in_flight(struct worker *worker, struct connection *conn, struct buffer *buffer)
{
    buffer->worker = worker;
    buffer->conn = conn;
    am__list_append(&worker->in_flight, &buffer->node);
}

static void on_sent(void *request, ucs_status_t status, void *argument)
{
    struct buffer *buffer = argument;
    struct connection *conn = buffer->conn;
    if (request)
        ucp_request_free(request);
    buffer_return(&buffer->worker->pool, buffer);
    if (conn && status != UCS_OK)
        connection_end(conn);
}

/* UCX reads the header, like the data, until the send is complete. */
static void send_message(struct buffer *buffer, ucp_ep_h ep)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .flags = buffer->bytes ? UCP_AM_SEND_FLAG_REPLY : 0,
        .cb.send = on_sent,
        .user_data = buffer,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    struct worker *worker = buffer->worker;
    void *request = ucp_am_send_nbx(ep, MESSAGE_ID, &buffer->header, sizeof buffer->header,
                                    buffer->data, buffer->bytes, &parameters);
    if (UCS_PTR_IS_PTR(request))
        worker_notify(worker);
    else
        on_sent(NULL, UCS_PTR_STATUS(request), buffer);
}

static void send_on(struct connection *conn, struct buffer *buffer, ucp_ep_h ep, uint64_t tag)
{
    if (!buffer) {
        connection_end(conn);
        return;
    }
    buffer->header =
        (struct header){tag, conn->end.tag_in, conn->out.sent, conn->in.arrived, conn->in.freed};
    conn->in.reported = conn->in.freed;
    if (buffer->bytes) {
        conn->out.sent++;
        conn->out.used += room_for(buffer->bytes);
    }
    track_in_flight(conn->worker, conn, buffer);
    send_message(buffer, ep);
}

void send_data(struct connection *conn, struct buffer *buffer)
{
    send_on(conn, buffer, conn->peer->ep, conn->end.tag_out);
}

void send_credit(struct connection *conn)
{
    send_data(conn, buffer_take(&conn->worker->pool, 0));
}

/* The data says where to, as this end may not be open. */
static void send_ack(struct connection *conn, const struct buffer *data)
{
    send_on(conn, buffer_take(&conn->worker->pool, 0), data->sender, data->header.reply_tag);
}

static void put_in_order(struct inbound *in, struct buffer *buffer)
{
    struct am__node *before = in->out_of_order.previous;
    while (before != &in->out_of_order && buffer_at(before)->header.number > buffer->header.number)
        before = before->previous;
    am__list_remove(&buffer->node);
    am__list_append(before->next, &buffer->node);
    AM__EACH (node, &in->out_of_order) {
        if (buffer_at(node)->header.number != in->arrived)
            break;
        am__list_remove(node);
        am__list_append(&in->ready, node);
        in->arrived++;
    }
}

static void on_received(void *request, ucs_status_t status, size_t bytes, void *argument)
{
    (void)bytes;
    struct buffer *buffer = argument;
    struct connection *conn = buffer->conn;
    if (request)
        ucp_request_free(request);
    if (conn && !conn->ended && status == UCS_OK) {
        put_in_order(&conn->in, buffer);
        if (buffer->header.number < conn->in.arrived)
            send_ack(conn, buffer);
        connection_notify(conn);
        return;
    }
    buffer_return(&buffer->worker->pool, buffer);
    if (conn)
        connection_end(conn);
}

static void start_rendezvous(struct buffer *buffer, void *descriptor)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .cb.recv_am = on_received,
        .user_data = buffer,
        .memory_type = UCS_MEMORY_TYPE_HOST,
    };
    void *request = ucp_am_recv_data_nbx(buffer->worker->handle, descriptor, buffer->data,
                                         buffer->bytes, &parameters);
    if (!UCS_PTR_IS_PTR(request))
        on_received(NULL, UCS_PTR_STATUS(request), 0, buffer);
}

static bool fits_window(const struct inbound *in, size_t bytes)
{
    return bytes <= LARGEST_BUFFER && in->used + room_for(bytes) <= in->freed + WINDOW;
}

static void receive_data(struct connection *conn, const struct header *header, void *data,
                         size_t bytes, const ucp_am_recv_param_t *parameters)
{
    struct buffer *buffer =
        fits_window(&conn->in, bytes) ? buffer_take(&conn->worker->pool, bytes) : NULL;
    if (!buffer) {
        connection_end(conn);
        return;
    }
    conn->in.used += room_for(bytes);
    if (conn->in.absorbing)
        conn->in.freed = conn->in.used;
    buffer->header = *header;
    buffer->sender = parameters->reply_ep;
    track_in_flight(conn->worker, conn, buffer);
    if (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        start_rendezvous(buffer, data);
        return;
    }
    memcpy(buffer->data, data, bytes);
    on_received(NULL, UCS_OK, bytes, buffer);
}

static void receive_ack(struct connection *conn, const struct header *header)
{
    conn->out.arrived = am__max(conn->out.arrived, header->arrived);
    conn->out.freed = am__max(conn->out.freed, header->freed);
    connection_notify(conn);
}

/* UCS_OK releases the message, and declines a rendezvous that has not been started. */
static ucs_status_t on_message(void *worker, const void *raw_header, size_t raw_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *parameters)
{
    struct header header;
    if (raw_bytes != sizeof header ||
        (bytes && !(parameters->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)))
        return UCS_OK;
    memcpy(&header, raw_header, sizeof header);
    struct connection *conn = connection_find(worker, header.tag);
    if (!conn && bytes && connection_may_begin(worker, header.tag))
        conn = connection_create(worker, header.tag);
    if (!conn || conn->ended)
        return UCS_OK;
    if (bytes)
        receive_data(conn, &header, data, bytes, parameters);
    receive_ack(conn, &header);
    return UCS_OK;
}

ucs_status_t set_message_handler(struct worker *worker)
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
