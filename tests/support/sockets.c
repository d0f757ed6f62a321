#include "support/sockets.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/check.h"
#include "support/clock.h"

enum { MOST_DESCRIPTORS = 1024 };

struct endpoint endpoint_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    struct endpoint endpoint = {.port = (int)strtol(colon + 1, NULL, 10)};
    memcpy(endpoint.host, address, colon - address);
    return endpoint;
}

static int open_socket(struct endpoint endpoint, struct sockaddr_in *name)
{
    *name = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    CHECK(inet_pton(AF_INET, endpoint.host, &name->sin_addr) == 1);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(descriptor >= 0);
    return descriptor;
}

int connect_to(struct endpoint endpoint)
{
    for (struct sockaddr_in name;; pause_for(1e-3)) {
        int descriptor = open_socket(endpoint, &name);
        if (connect(descriptor, (struct sockaddr *)&name, sizeof name) == 0)
            return descriptor;
        CHECK_EQUAL(errno, ECONNREFUSED);
        close(descriptor);
    }
}

int listen_on(struct endpoint endpoint)
{
    struct sockaddr_in name;
    int descriptor = open_socket(endpoint, &name);
    CHECK(setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    CHECK(bind(descriptor, (struct sockaddr *)&name, sizeof name) == 0);
    CHECK(listen(descriptor, SOMAXCONN) == 0);
    return descriptor;
}

int find_listeners(struct endpoint *found)
{
    int count = 0;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        struct sockaddr_storage name = {0};
        socklen_t length = sizeof name;
        int listens = 0;
        char port[8];
        getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
        if (!listens || getsockname(descriptor, (struct sockaddr *)&name, &length) != 0 ||
            name.ss_family == AF_UNIX)
            continue;
        CHECK(getnameinfo((struct sockaddr *)&name, length, found->host, sizeof found->host, port,
                          sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) == 0);
        found->port = (int)strtol(port, NULL, 10);
        count++;
    }
    return count;
}
