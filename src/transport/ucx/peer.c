#include "transport/ucx/peer.h"

#include <stdio.h>
#include <stdlib.h>

#include "transport/ucx/connection.h"
#include "transport/ucx/environment_guard.h"
#include "transport/ucx/transports.h"

static void note_failure(struct peer *peer, ucs_status_t status, const char *warnings)
{
    const char *devices = getenv("UCX_NET_DEVICES");
    if (!*peer->failure)
        snprintf(peer->failure, sizeof peer->failure, "%.48s%s%.48s%.128s",
                 ucs_status_string(status), devices ? ", with UCX_NET_DEVICES=" : "",
                 devices ? devices : "", warnings);
}

static void on_failure(void *argument, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    struct peer *peer = argument;
    note_failure(peer, status, "");
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        AM__EACH (node, &peer->worker->connections[bucket]) {
            struct connection *conn = AM__ITEM(node, struct connection, node);
            if (conn->peer == peer)
                connection_end(conn);
        }
}

/* In any other mode of handling errors, UCX aborts the process when the peer dies. */
static void connect_to(struct peer *peer)
{
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer->address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_failure, peer},
    };
    char warnings[AM__FABRIC_ERROR_BYTES] = "";
    collect_warnings(warnings, sizeof warnings);
    ucs_status_t status = ucp_ep_create(peer->worker->handle, &parameters, &peer->ep);
    collect_warnings(NULL, 0);
    if (status == UCS_OK)
        append_transports(peer->ep, peer->transport, sizeof peer->transport);
    else
        note_failure(peer, status, warnings);
    worker_notify(peer->worker);
}

static struct peer *find_peer(struct worker *worker, const void *address)
{
    AM__EACH (node, &worker->peers)
        if (AM__ITEM(node, struct peer, node)->address == address)
            return AM__ITEM(node, struct peer, node);
    return NULL;
}

struct am__transport peer_transport(void *fabric, const void *address)
{
    struct worker *worker = fabric;
    struct am__transport transport = {0};
    pthread_mutex_lock(&worker->lock);
    const struct peer *peer = find_peer(worker, address);
    if (peer)
        transport = (struct am__transport){peer->transport, *peer->failure ? peer->failure : NULL};
    pthread_mutex_unlock(&worker->lock);
    return transport;
}

struct peer *peer_at(struct worker *worker, const void *address)
{
    struct peer *peer = find_peer(worker, address);
    if (peer)
        return peer;
    peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct peer){.worker = worker, .address = address, .transport = "ucx"};
    am__list_append(&worker->peers, &peer->node);
    connect_to(peer);
    return peer;
}

void peers_close(struct worker *worker)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    AM__EACH (node, &worker->peers) {
        struct peer *peer = AM__ITEM(node, struct peer, node);
        void *request = peer->ep ? ucp_ep_close_nbx(peer->ep, &force) : NULL;
        if (UCS_PTR_IS_PTR(request))
            ucp_request_free(request);
        free(peer);
    }
    am__list_init(&worker->peers);
}
