/* Joining a job: it ends with a settled link, or with the same error on every rank that came. */
#pragma once

#include "bootstrap/settings.h"
#include "transport/link.h"

/* `keeper` holds the network open until the link is enrolled; then give it to am__end_cluster. */
am_status am__join(struct am__link *link, const struct am__bootstrap_config *config, void **keeper);

/* For ranks that are known to share a host. */
am_status am__join_host(struct am__link *link, const struct am__bootstrap_config *config,
                        int64_t deadline);

/* For a launcher, in the place of a rank that exited before joining. The first returns once rank 0
 * has heard of it. The second is for rank 0: it refuses all who call, with a bad status and this
 * thread's message, until each has been told or the ticket's timeout has passed. */
void am__tell_of_exit(const struct am__bootstrap_config *config, int wait_status);
void am__stand_in(const struct am__bootstrap_config *config, am_status status);
