/* While a rank waits for rank 0, this looks for signs that rank 0 can never answer. */
#pragma once

#include "bootstrap/settings.h"
#include "os/address.h"

struct am__probe {
    int socket; /* a connection of its own to one of rank 0's addresses, or -1 */
    struct am__address address;
    uint32_t turn;
    int64_t started, unanswered_since, next;
};

void am__probe_start(struct am__probe *probe);
/* To be called often; it never blocks. Fails with the reason once waiting is pointless. */
am_status am__probe_step(struct am__probe *probe, const struct am__bootstrap_config *config,
                         const struct am__addresses *addresses);
void am__probe_end(struct am__probe *probe);
