/* Plain TCP sockets, for playing a stranger and for seeing where the library listens. */
#pragma once

struct endpoint {
    char host[64]; /* numeric */
    int port;
};

struct endpoint endpoint_of(const char *address);

/* IPv4. Connecting waits until something listens there. */
int connect_to(struct endpoint endpoint);
int listen_on(struct endpoint endpoint);

/* How many TCP listeners this process has, and one of them. */
int find_listeners(struct endpoint *found);
