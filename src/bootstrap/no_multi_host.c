/* Replaces multi_host.c and the files that it uses in a build without the network. */
#include "allmesh/info.h"
#include "bootstrap/bootstrap.h"

am_status am__bootstrap_multi_host(struct am__link *link, const struct am__bootstrap_config *config,
                                   struct am__service **service)
{
    (void)link, (void)config, (void)service;
    return am__fail(AM_ERR_UNSUPPORTED, "this build has no network (ALLMESH_NETWORK is off); "
                                        "on one host, set ALLMESH_LINK=memory and no all_gather");
}

am_status am__bootstrap_end(struct am__service *service, am_status status)
{
    (void)service;
    return status;
}

void am__refuse_at_port(const struct am__bootstrap_config *config, const am__first_error *error)
{
    (void)config, (void)error;
}

const char *am_links(void)
{
    return "memory";
}
