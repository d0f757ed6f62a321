#include "bootstrap/listen_address.h"

/* The chosen interface's address, or else every address. */
static am_status choose_interface(const struct am__bootstrap_config *config,
                                  struct am__address *address)
{
    struct am__addresses found = {0};
    if (*config->interface)
        AM__TRY(am__find_interfaces(config->interface, 0, &found));
    *address = found.list[0];
    return AM_OK;
}

static am_status find_first(const char *host, struct am__address *address)
{
    struct am__addresses found = {0};
    AM__TRY(am__resolve(host, 0, &found));
    *address = found.list[0];
    return AM_OK;
}

am_status am__listen_as_root(struct am__connection_manager *manager,
                             const struct am__bootstrap_config *config)
{
    struct am__address address;
    /* A host's own name often resolves to loopback on it, so a name's address is no guide. */
    AM__TRY(config->on_loopback ? find_first(config->host, &address)
                                : choose_interface(config, &address));
    address.port = (uint16_t)config->port;
    am_status status = am__cm_listen(manager, &address, 0);
    return status == AM_OK ? AM_OK
                           : am__fail(status,
                                      "%s (%s); if another program, another job or a duplicate "
                                      "rank 0 is there, give each job its own ALLMESH_ADDR",
                                      am__last_error(), config->port_origin);
}

am_status am__listen_as_rank(struct am__connection_manager *manager,
                             const struct am__bootstrap_config *config, bool one_machine,
                             const struct am__address *route, struct am__addresses *addresses)
{
    struct am__address listening;
    if (route && config->on_loopback)
        listening = *route;
    else
        AM__TRY(one_machine ? find_first("127.0.0.1", &listening)
                            : choose_interface(config, &listening));
    listening.port = (uint16_t)config->first_port;
    AM__TRY(am__cm_listen(manager, &listening, config->last_port));

    int port = listening.port;
    if (*config->advertised_host) {
        addresses->is_forwarded = true;
        bool in_range = port >= config->first_port && port <= config->last_port;
        int forwarded = config->advertised_port + (in_range ? port - config->first_port : 0);
        AM__TRY(am__resolve(config->advertised_host, config->advertised_port ? forwarded : port,
                            addresses));
    }
    if (*config->interface || am__is_loopback(&listening)) {
        am__add_address(addresses, listening);
        return AM_OK;
    }
    if (route && !am__is_loopback(route)) {
        struct am__address likeliest = *route;
        likeliest.port = listening.port;
        am__add_address(addresses, likeliest);
    }
    return am__find_interfaces("", port, addresses);
}
