#include "join/listener.h"

#include <string.h>

/* The chosen interface's address, or else every address. */
static am_status choose_interface(const struct am__ticket *ticket, struct am__address *address)
{
    struct am__addresses found = {0};
    if (*ticket->interface)
        AM__TRY(am__find_interfaces(ticket->interface, 0, &found));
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

am_status am__listen_as_hub(struct am__porter *porter, const struct am__ticket *ticket)
{
    struct am__address address;
    /* A host's own name often resolves to loopback on it, so a name's address is no guide. */
    AM__TRY(ticket->on_loopback ? find_first(ticket->host, &address)
                                : choose_interface(ticket, &address));
    address.port = (uint16_t)ticket->port;
    am_status status = am__porter_listen(porter, &address, 0);
    return status == AM_OK ? AM_OK
                           : am__fail(status,
                                      "%s (%s); if another program, another job or a duplicate "
                                      "rank 0 is there, give each job its own ALLMESH_ADDR",
                                      am__message(), ticket->port_origin);
}

am_status am__listen_as_rank(struct am__porter *porter, const struct am__ticket *ticket,
                             bool one_machine, const struct am__address *route,
                             struct am__address *listening)
{
    if (route && ticket->on_loopback)
        *listening = *route;
    else
        AM__TRY(one_machine ? find_first("127.0.0.1", listening)
                            : choose_interface(ticket, listening));
    listening->port = (uint16_t)ticket->first_port;
    return am__porter_listen(porter, listening, ticket->last_port);
}

am_status am__advertise(const struct am__ticket *ticket, const struct am__address *listening,
                        const struct am__address *route, struct am__addresses *addresses)
{
    int port = listening->port;
    if (*ticket->advertised_host) {
        bool in_range = port >= ticket->first_port && port <= ticket->last_port;
        int forwarded = ticket->advertised_port + (in_range ? port - ticket->first_port : 0);
        AM__TRY(am__resolve(ticket->advertised_host, ticket->advertised_port ? forwarded : port,
                            addresses));
    }
    if (*ticket->interface || am__is_loopback(listening)) {
        am__add_address(addresses, *listening);
        return AM_OK;
    }
    if (route && !am__is_loopback(route)) {
        struct am__address likeliest = *route;
        likeliest.port = listening->port;
        am__add_address(addresses, likeliest);
    }
    return am__find_interfaces("", port, addresses);
}
