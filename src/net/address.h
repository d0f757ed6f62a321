/* Where a process can be called. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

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
    struct am__address list[AM__MOST_ADDRESSES];
};

socklen_t am__to_sockaddr(const struct am__address *address, struct sockaddr_storage *result);
struct am__address am__local_address(int socket);
bool am__is_loopback(const struct am__address *address);
const char *am__address_text(const struct am__address *address, char text[AM__ADDRESS_TEXT_BYTES]);

/* Adds an address, unless it is there already or there is no room. */
void am__add_address(struct am__addresses *addresses, struct am__address address);

/* Add those of a name or a literal; and those of this host's interfaces, or of the one with a given
 * name or address, but for link-local ones. Without a name, loopback comes last. */
am_status am__resolve(const char *host, int port, struct am__addresses *addresses);
am_status am__find_interfaces(const char *name, int port, struct am__addresses *addresses);

/* Listens on the first free port from address->port to `last_port`, and sets address->port. */
am_status am__listen(struct am__address *address, int last_port, int *listener);
