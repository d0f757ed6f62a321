/* Where a rank listens, and which addresses it gives out. `route` is its own address on a
 * connection of the star, or NULL. */
#pragma once

#include "bootstrap/settings.h"
#include "net/connection_manager.h"

/* Rank 0 of a star listens on the job's port until all have called. */
am_status am__listen_as_hub(struct am__connection_manager *manager,
                            const struct am__bootstrap_config *config);
am_status am__listen_as_rank(struct am__connection_manager *manager,
                             const struct am__bootstrap_config *config, bool one_machine,
                             const struct am__address *peer_state, struct am__address *listening);

am_status am__advertise(const struct am__bootstrap_config *config,
                        const struct am__address *listening, const struct am__address *peer_state,
                        struct am__addresses *addresses);
