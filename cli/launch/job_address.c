#include "launch/job_address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "console.h"

#define LOOPBACK "127.0.0.1"

enum { LAST_PORT = 65534, MOST_TRIES = 256 };

static bool is_name(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(".-_", *c))
            return false;
    return *text;
}

/* With or without a zone, as in fe80::1%eth0. */
static bool is_ipv6(const char *host)
{
    char digits[HOST_BYTES];
    size_t length = strcspn(host, "%");
    snprintf(digits, sizeof digits, "%.*s", (int)length, host);
    return inet_pton(AF_INET6, digits, &(struct in6_addr){0}) == 1 &&
           (!host[length] || is_name(host + length + 1));
}

struct job_address parse_address(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    struct job_address address = {0};
    bool bracketed = *text == '[';
    const char *host = text + bracketed, *end = strchrnul(host, bracketed ? ']' : ':');
    const char *rest = end + (bracketed && *end);
    snprintf(address.host, sizeof address.host, "%.*s", (int)(end - host), host);
    bool good_host = bracketed ? *end && is_ipv6(address.host) : is_name(address.host);
    if (!good_host || end - host >= HOST_BYTES ||
        (*rest && (*rest != ':' || strchr(rest + 1, ':'))))
        die(EXIT_USAGE, "--addr needs HOST:PORT, such as node-a:7000 or [::1]:7000, not \"%s\"",
            text);
    if (strcmp(address.host, "0.0.0.0") == 0 || strcmp(address.host, "::") == 0)
        die(EXIT_USAGE, "--addr needs an address at which the others reach node 0, not \"%s\"",
            text);
    if (*rest)
        address.port = parse_integer("the port in --addr", rest + 1, 1, LAST_PORT);
    return address;
}

/* Port 0 takes any that is free. The socket does not listen, and allows reuse, so a rank can still
 * listen on the port. Reuse is allowed only after binding: before, it would let the kernel pick a
 * port that is held like this. */
static int hold_port(in_addr_t host, int *port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(host)}};
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0)
        return -1;
    if (bind(holder, (struct sockaddr *)&address, length) != 0 ||
        getsockname(holder, (struct sockaddr *)&address, &length) != 0 ||
        setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0) {
        close(holder);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return holder;
}

static bool is_free(in_addr_t host, int port)
{
    int holder = hold_port(host, &port);
    return holder >= 0 && close(holder) == 0;
}

static int hold_port_before_a_free_one(in_addr_t host)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        int port = 0, holder = hold_port(host, &port);
        if (holder < 0)
            break;
        if (port <= LAST_PORT && is_free(host, port + 1))
            return port;
        close(holder);
    }
    die(EXIT_FAILURE, "cannot find a free port: %s", strerror(errno));
}

void complete_address(struct job_address *address, bool across_nodes)
{
    if (!*address->host && !across_nodes)
        strcpy(address->host, LOOPBACK);
    if (!*address->host && (gethostname(address->host, HOST_BYTES) != 0 || !is_name(address->host)))
        die(EXIT_FAILURE, "this host has no usable name: give --addr HOST:PORT");
    bool on_loopback = strcmp(address->host, LOOPBACK) == 0;
    if (!address->port)
        address->port = hold_port_before_a_free_one(on_loopback ? INADDR_LOOPBACK : INADDR_ANY);
}

void format_address(const struct job_address *address, char text[ADDRESS_BYTES])
{
    snprintf(text, ADDRESS_BYTES, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
             address->port);
}
