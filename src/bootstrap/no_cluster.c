/* Stands in for cluster.c in a build without the network. */
#include "bootstrap/cluster.h"

am_status am__join_cluster(struct am__link *link, const struct am__bootstrap_config *config,
                           void **keeper)
{
    (void)link;
    (void)config;
    *keeper = NULL;
    return am__fail(AM_ERR_UNSUPPORTED, "this build has no network (ALLMESH_NETWORK is off); "
                                        "on one host, set ALLMESH_LINK=memory and no all_gather");
}

void am__end_cluster(void *keeper)
{
    (void)keeper;
}

void am__cluster_tell_of_exit(const struct am__bootstrap_config *config, int wait_status)
{
    (void)config;
    (void)wait_status;
}

void am__cluster_stand_in(const struct am__bootstrap_config *config, am_status status)
{
    (void)config;
    (void)status;
}

const char *am__links(void)
{
    return "memory";
}
