/* While a rank waits to connect to rank 0, this looks for signs that rank 0 can never answer:
 * another program on its port, a rank 0 that uses no network, or a loopback address on the wrong
 * host. */
#pragma once

#include "bootstrap/settings.h"
#include "os/address.h"

/* Starts with `socket` at -1 and `started` set. Its owner closes the socket at the end. */
struct am__probe {
    int socket; /* a connection of its own to one of rank 0's addresses, or -1 */
    struct am__address address;
    uint32_t turn;
    int64_t started, unanswered_since, last_step;
};

/* To be called often. Fails with the reason once waiting is pointless. */
am_status am__probe_step(struct am__probe *probe, const struct am__bootstrap_config *config,
                         const struct am__addresses *addresses);
