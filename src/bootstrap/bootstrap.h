/* Bootstrap: how a process finds the other ranks of its job. It ends with a complete link, or with
 * the same error on every rank that came. */
#pragma once

#include "bootstrap/settings.h"
#include "transport/link.h"

struct am__service;

/* Chooses one of the two ways below. `service` keeps the network open until a link that spans hosts
 * is registered with it; then give it to am__bootstrap_end, whatever the status. That may add to
 * the error. */
am_status am__bootstrap(struct am__link *link, const struct am__bootstrap_config *config,
                        struct am__service **service);
am_status am__bootstrap_end(struct am__service *service, am_status status);

/* For ranks that are known to share a host, and for ranks that may not. */
am_status am__bootstrap_single_host(struct am__link *link,
                                    const struct am__bootstrap_config *config);
am_status am__bootstrap_multi_host(struct am__link *link, const struct am__bootstrap_config *config,
                                   struct am__service **service);

/* Takes rank 0's port, and gives the error to each rank that connects within the timeout. */
void am__refuse_at_port(const struct am__bootstrap_config *config, const am__first_error *error);
