#include "os/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

static const uint8_t mapped_prefix[12] = {[10] = 0xFF, [11] = 0xFF};

static bool is_ipv4(const struct am__address *address)
{
    return memcmp(address->ip, mapped_prefix, sizeof mapped_prefix) == 0;
}

struct am__address am__ipv4(uint32_t ip, int port)
{
    ip = htonl(ip);
    struct am__address address = {.port = (uint16_t)port};
    memcpy(address.ip, mapped_prefix, sizeof mapped_prefix);
    memcpy(address.ip + sizeof mapped_prefix, &ip, sizeof ip);
    return address;
}

struct am__address am__from_sockaddr(const struct sockaddr *source)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (source->sa_family == AF_INET) {
        memcpy(&four, source, sizeof four);
        return am__ipv4(ntohl(four.sin_addr.s_addr), ntohs(four.sin_port));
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

bool am__is_loopback(const struct am__address *address)
{
    return is_ipv4(address) ? address->ip[sizeof mapped_prefix] == IN_LOOPBACKNET
                            : memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

void am__ip_text(const struct am__address *address, char text[INET6_ADDRSTRLEN])
{
    bool four = is_ipv4(address);
    inet_ntop(four ? AF_INET : AF_INET6, address->ip + (four ? sizeof mapped_prefix : 0), text,
              INET6_ADDRSTRLEN);
}

const char *am__address_text(const struct am__address *address, char text[AM__ADDRESS_TEXT_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    am__ip_text(address, ip);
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
    AM__CHECK_ARG(!error, "cannot find the host \"%s\": %s", host, gai_strerror(error));
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        struct am__address address = am__from_sockaddr(entry->ai_addr);
        address.port = (uint16_t)port;
        am__add_address(addresses, address);
    }
    freeaddrinfo(found);
    return AM_OK;
}
