#include "net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "os/socket.h"

static const uint8_t mapped_prefix[12] = {[10] = 0xFF, [11] = 0xFF};

static bool is_ipv4(const struct am__address *address)
{
    return memcmp(address->ip, mapped_prefix, sizeof mapped_prefix) == 0;
}

static bool is_everywhere(const struct am__address *address)
{
    return memcmp(address->ip, &in6addr_any, sizeof address->ip) == 0;
}

static struct am__address ipv4(struct in_addr ip, int port)
{
    struct am__address address = {.port = (uint16_t)port};
    memcpy(address.ip, mapped_prefix, sizeof mapped_prefix);
    memcpy(address.ip + sizeof mapped_prefix, &ip, sizeof ip);
    return address;
}

static struct am__address from_sockaddr(const struct sockaddr *source)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (source->sa_family == AF_INET) {
        memcpy(&four, source, sizeof four);
        return ipv4(four.sin_addr, ntohs(four.sin_port));
    }
    memcpy(&six, source, sizeof six);
    struct am__address address = {.port = ntohs(six.sin6_port)};
    memcpy(address.ip, &six.sin6_addr, sizeof address.ip);
    return address;
}

socklen_t am__to_sockaddr(const struct am__address *address, struct sockaddr_storage *result)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&four.sin_addr, address->ip + sizeof mapped_prefix, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address->ip, sizeof address->ip);
    socklen_t length = is_ipv4(address) ? sizeof four : sizeof six;
    memcpy(result, is_ipv4(address) ? (void *)&four : (void *)&six, length);
    return length;
}

struct am__address am__local_address(int socket)
{
    struct sockaddr_storage name = {0};
    getsockname(socket, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    return from_sockaddr((struct sockaddr *)&name);
}

bool am__is_loopback(const struct am__address *address)
{
    return is_ipv4(address) ? address->ip[sizeof mapped_prefix] == IN_LOOPBACKNET
                            : memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

static void ip_text(const struct am__address *address, char text[INET6_ADDRSTRLEN])
{
    bool four = is_ipv4(address);
    inet_ntop(four ? AF_INET : AF_INET6, address->ip + (four ? sizeof mapped_prefix : 0), text,
              INET6_ADDRSTRLEN);
}

const char *am__address_text(const struct am__address *address, char text[AM__ADDRESS_TEXT_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    ip_text(address, ip);
    snprintf(text, AM__ADDRESS_TEXT_BYTES, is_ipv4(address) ? "%s:%d" : "[%s]:%d", ip,
             address->port);
    return text;
}

void am__add_address(struct am__addresses *addresses, struct am__address address)
{
    for (uint32_t i = 0; i < addresses->count; i++)
        if (memcmp(&addresses->list[i], &address, sizeof address) == 0)
            return;
    if (addresses->count < AM__MOST_ADDRESSES)
        addresses->list[addresses->count++] = address;
}

am_status am__resolve(const char *host, int port, struct am__addresses *addresses)
{
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(host, NULL, &hints, &found);
    if (error)
        return am__fail(AM_ERR_ARGUMENT, "cannot find the host \"%s\": %s", host,
                        gai_strerror(error));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        struct am__address address = from_sockaddr(entry->ai_addr);
        address.port = (uint16_t)port;
        am__add_address(addresses, address);
    }
    freeaddrinfo(found);
    return AM_OK;
}

static bool is_wanted(const struct ifaddrs *entry, int family, const char *name,
                      struct am__address *address)
{
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != family || !(entry->ifa_flags & IFF_UP))
        return false;
    char ip[INET6_ADDRSTRLEN];
    *address = from_sockaddr(entry->ifa_addr);
    ip_text(address, ip);
    bool link_local = address->ip[0] == 0xFE && (address->ip[1] & 0xC0) == 0x80;
    return !link_local && (*name ? !strcasecmp(name, entry->ifa_name) || !strcasecmp(name, ip)
                                 : !am__is_loopback(address));
}

am_status am__find_interfaces(const char *name, int port, struct am__addresses *addresses)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return am__fail_errno("cannot list the network interfaces");
    struct am__address address;
    bool found = false;
    for (int pass = 0; pass < 2; pass++) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            if (!is_wanted(entry, pass ? AF_INET6 : AF_INET, name, &address))
                continue;
            address.port = (uint16_t)port;
            am__add_address(addresses, address);
            found = true;
        }
    }
    freeifaddrs(entries);
    if (!*name)
        am__add_address(addresses, ipv4((struct in_addr){htonl(INADDR_LOOPBACK)}, port));
    else if (!found)
        return am__fail(
            AM_ERR_ARGUMENT,
            "no interface that is up has the name or address \"%s\" (ALLMESH_INTERFACE)", name);
    return AM_OK;
}

static int listen_at(const struct am__address *address)
{
    struct sockaddr_storage name;
    socklen_t length = am__to_sockaddr(address, &name);
    int listener = am__open_socket(name.ss_family);
    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (is_everywhere(address))
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&name, length) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    am__close(listener);
    return -1;
}

am_status am__listen(struct am__address *address, int last_port, int *listener)
{
    int first_port = address->port;
    while ((*listener = listen_at(address)) < 0) {
        if (errno == EAFNOSUPPORT && is_everywhere(address))
            *address = ipv4((struct in_addr){INADDR_ANY}, address->port);
        else if (errno == EADDRINUSE && address->port < last_port)
            address->port++;
        else if (last_port)
            return am__fail_errno("cannot listen on a port from %d to %d (ALLMESH_PORTS)",
                                  first_port, last_port);
        else
            return am__fail_errno("cannot listen on %s",
                                  am__address_text(address, (char[AM__ADDRESS_TEXT_BYTES]){0}));
    }
    address->port = am__local_address(*listener).port;
    return AM_OK;
}
