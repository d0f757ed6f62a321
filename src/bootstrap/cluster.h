/* Joining a job whose ranks may be on several hosts. */
#pragma once

#include "bootstrap/settings.h"
#include "transport/link.h"

/* Ends with a settled link, on one host or spanning several. The caller must then enrol it if it
 * spans, and call am__end_cluster with `keeper`, whatever the status. */
am_status am__join_cluster(struct am__link *link, const struct am__bootstrap_config *config,
                           void **keeper);
void am__end_cluster(void *keeper);

/* As am__tell_of_exit and am__stand_in, at rank 0's port. */
void am__cluster_tell_of_exit(const struct am__bootstrap_config *config, int wait_status);
void am__cluster_stand_in(const struct am__bootstrap_config *config, am_status status);

const char *am__links(void);
