/* The job's abstract Unix socket: it has no file to leave behind, and tells the peer's user. */
#pragma once

#include <sys/types.h>

#include "allmesh/status.h"

/* All sockets are non-blocking and carry whole packets. These return -1 and set errno. */
int am__unix_listen(const char *job);
int am__unix_connect(const char *job);
int am__unix_accept(int listener);

bool am__unix_is_own_user(int socket);

/* `descriptor` travels with the packet; -1 for none. */
bool am__unix_send(int socket, const void *packet, size_t bytes, int descriptor);
ssize_t am__unix_receive(int socket, void *packet, size_t bytes, int *descriptor);
