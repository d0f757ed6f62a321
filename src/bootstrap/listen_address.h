/* Chooses the address on which a rank listens, and those that it gives to other ranks. */
#pragma once

#include "bootstrap/settings.h"
#include "net/connection_manager.h"

/* The root of the TCP all-gather listens on the job's port until all have connected. */
am_status am__listen_as_root(struct am__connection_manager *manager,
                             const struct am__bootstrap_config *config);

/* Listens for other ranks, and adds the addresses to give them. `route` is the local address of
 * this rank's connection in the TCP all-gather, or NULL without one. */
am_status am__listen_as_rank(struct am__connection_manager *manager,
                             const struct am__bootstrap_config *config, bool one_machine,
                             const struct am__address *route, struct am__addresses *addresses);
