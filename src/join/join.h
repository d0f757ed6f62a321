/* Joining a job: it ends with a settled link, or with the same error on every rank that came. */
#ifndef AM_JOIN_JOIN_H
#define AM_JOIN_JOIN_H

#include "join/settings.h"
#include "link/link.h"

/* `keeper` holds the network open until the link is enrolled; then give it to am__end_cluster. */
am_status am__join(struct am__link *link, const struct am__ticket *ticket, void **keeper);

/* For ranks that are known to share a host. */
am_status am__join_host(struct am__link *link, const struct am__ticket *ticket, int64_t deadline);

/* For a launcher, in the place of a rank that exited before joining. The first returns once rank 0
 * has heard of it. The second is for rank 0: it refuses all who call, with a bad status and this
 * thread's message, until each has been told or the ticket's timeout has passed. */
void am__tell_of_exit(const struct am__ticket *ticket, int wait_status);
void am__stand_in(const struct am__ticket *ticket, am_status status);

#endif
