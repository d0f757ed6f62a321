/* One UCX endpoint for each peer process, shared by all connections to it until the module
 * stops. */
#pragma once

#include "transport/fabric.h"
#include "transport/ucx/worker.h"

struct peer {
    struct am__node node;
    struct worker *worker;
    const void *address;
    ucp_ep_h ep; /* NULL if it could not be made */
    char transport[128];
    char failure[AM__FABRIC_ERROR_BYTES]; /* empty until it fails, and then final */
};

/* Needs the lock. NULL without memory; a peer that cannot be reached has failed. */
struct peer *peer_at(struct worker *worker, const void *address);

/* Takes the lock. */
struct am__transport peer_transport(void *fabric, const void *address);

/* Drops whatever has not left. */
void peers_close(struct worker *worker);
