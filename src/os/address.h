/* IP addresses with ports, and the lists of them at which a process can be reached. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

/* IPv4 is held as IPv6, mapped; all zero is every address of the host. */
struct am__address {
    uint8_t ip[16];
    uint16_t port;
};

enum { AM__MOST_ADDRESSES = 8, AM__ADDRESS_TEXT_BYTES = 64 };

/* Best first. A caller tries them all, and tells the right process by its identity. */
struct am__addresses {
    uint64_t identity; /* random; 0 accepts any process */
    uint32_t count;
    uint8_t is_forwarded; /* the first may lead through a proxy */
    struct am__address list[AM__MOST_ADDRESSES];
};

socklen_t am__to_sockaddr(const struct am__address *address, struct sockaddr_storage *result);
struct am__address am__from_sockaddr(const struct sockaddr *source);
struct am__address am__ipv4(uint32_t ip, int port);
bool am__is_loopback(const struct am__address *address);
void am__ip_text(const struct am__address *address, char text[INET6_ADDRSTRLEN]);
const char *am__address_text(const struct am__address *address, char text[AM__ADDRESS_TEXT_BYTES]);

/* Adds an address, unless it is there already or there is no room. */
void am__add_address(struct am__addresses *addresses, struct am__address address);

/* Adds those of a name or a literal. */
am_status am__resolve(const char *host, int port, struct am__addresses *addresses);
