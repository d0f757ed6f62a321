#include "bootstrap/bootstrap.h"

#include "bootstrap/descriptor_server.h"
#include "bootstrap/launcher.h"

/* How long Slurm's first node tells the ranks that connect that rank 0 is not there. */
#define DISPLACED_LINGER (5 * AM__SECOND)

static bool needs_no_network(const struct am__bootstrap_config *config)
{
    if (config->size == 1 || config->all_gather)
        return config->size == 1;
    bool local = config->spread == AM__ONE_HOST ||
                 (config->spread == AM__UNKNOWN_HOSTS && (!config->port || config->on_loopback));
    return config->links == AM__LINK_MEMORY ? config->spread != AM__MANY_HOSTS
                                            : config->links & AM__LINK_MEMORY && local;
}

/* The TCP all-gather needs a port, and a secret if other hosts can connect to it. */
static am_status check_root_address(const struct am__bootstrap_config *config)
{
    AM__CHECK_ARG(config->port,
                  "set ALLMESH_ADDR to rank 0's host and a free port, as host:port, on every rank");
    if (!config->on_loopback && !*config->secret)
        return am__fail(AM_ERR_ARGUMENT,
                        "%s is beyond loopback, so set ALLMESH_SECRET to the same random text on "
                        "every rank; if all are on this host, ALLMESH_LINK=memory needs none",
                        config->job);
    return AM_OK;
}

/* A job that is on one host has no need to show itself beyond it, whatever address it is given. On
 * several, the first may be told "localhost" while the others connect to its real address. */
static struct am__bootstrap_config for_network(const struct am__bootstrap_config *given)
{
    struct am__bootstrap_config config = *given;
    if (!config.all_gather && !config.on_loopback && config.spread == AM__ONE_HOST) {
        strcpy(config.host, "127.0.0.1");
        config.on_loopback = true;
    }
    if (config.spread == AM__MANY_HOSTS && *config.secret)
        config.on_loopback = false;
    return config;
}

static am_status refuse_displaced(struct am__bootstrap_config *config)
{
    am__first_error error;
    am__outcome_set(
        &error,
        am__fail(AM_ERR_ARGUMENT,
                 "rank 0 is not on the Slurm step's first node, %s; set ALLMESH_ADDR to rank 0's "
                 "host and a free port",
                 config->host));
    config->timeout = config->timeout < DISPLACED_LINGER ? config->timeout : DISPLACED_LINGER;
    if (config->rank)
        am__refuse_at_port(config, &error);
    return am__outcome_get(&error);
}

static am_status join_over_network(struct am__link *link, const struct am__bootstrap_config *given,
                                   struct am__service **service)
{
    struct am__bootstrap_config config = for_network(given);
    if (!config.all_gather)
        AM__TRY(check_root_address(&config));
    return config.displaced && !config.all_gather
               ? refuse_displaced(&config)
               : am__bootstrap_multi_host(link, &config, service);
}

/* What may be wrong when ranks wait in vain, and none can be sure. */
static const char *hint_for_timeout(const struct am__bootstrap_config *config)
{
    if (config->all_gather)
        return "";
    if (!config->port)
        return " (without ALLMESH_ADDR, ranks must have the same parent process)";
    if (!config->names_loopback || config->spread == AM__ONE_HOST)
        return "";
    return config->spread == AM__MANY_HOSTS && !*config->secret
               ? " (ranks on other hosts need ALLMESH_SECRET, and an address beyond loopback)"
               : " (ranks on other hosts cannot reach a loopback address)";
}

am_status am__bootstrap(struct am__link *link, const struct am__bootstrap_config *config,
                        struct am__service **service)
{
    *service = NULL;
    am_status status = needs_no_network(config) ? am__bootstrap_single_host(link, config)
                                                : join_over_network(link, config, service);
    am__report_join(config, status, false);
    if (status == AM_OK)
        return AM_OK;
    return am__fail(status, "joining as rank %d of %d: %s%s", config->rank, config->size,
                    am__last_error(), status == AM_ERR_TIMEOUT ? hint_for_timeout(config) : "");
}

static void refuse_at_socket(const struct am__bootstrap_config *config, am__first_error *error)
{
    struct am__descriptor_server server = {.config = config, .error = error};
    if (am__server_open(&server) != AM_OK)
        return;
    for (int64_t end = am__now() + config->timeout; am__now() < end;)
        am__server_step(&server, end);
    am__server_close(&server);
}

void am__bootstrap_as_proxy(struct am__bootstrap_config *config, int wait_status,
                            const struct am__join_report *last_report)
{
    config->exit = (struct am__rank_exit){true, wait_status};
    config->displaced = false;
    if (config->rank) {
        struct am__service *service;
        am__bootstrap(&(struct am__link){0}, config, &service); /* rank 0 hears, and refuses */
        am__bootstrap_end(service, AM_OK);
        return;
    }
    am__first_error error;
    am_status status = am__outcome_get(last_report);
    am__outcome_set(&error, status != AM_OK
                                ? am__fail(status, "rank 0 has given up: %s", am__last_error())
                                : am__check_member(config, 0, config->size, config->exit, false));
    struct am__bootstrap_config network = for_network(config);
    if (needs_no_network(config))
        refuse_at_socket(config, &error);
    else
        am__refuse_at_port(&network, &error);
}
