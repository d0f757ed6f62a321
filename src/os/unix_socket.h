/* Unix sockets with abstract names, which leave no file behind. They are non-blocking, carry whole
 * packets, and only ever connect two processes of the same user. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* These give -1 and set errno on failure: to ENOTUNIQ if the other end is another user's. */
int am__unix_listen(const char *name);
int am__unix_connect(const char *name);
int am__unix_accept(int listener);
void am__unix_close(int socket); /* -1 is fine; keeps errno */

/* Connects and hangs up. If that fails, errno is as after am__unix_connect. */
bool am__unix_is_listening(const char *name);
int am__unix_peer_pid(int socket); /* 0 if it is not known */

/* `descriptor` travels with the packet; -1 for none. */
bool am__unix_send(int socket, const void *packet, size_t bytes, int descriptor);
ssize_t am__unix_receive(int socket, void *packet, size_t bytes, int *descriptor);
