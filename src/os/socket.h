/* The network's descriptors. A forked child closes them all, or it would keep a dead parent's
 * connections open. Each function gives -1 and sets errno on failure; all are non-blocking. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

int am__open_socket(int family);
int am__accept(int listener);
int am__open_epoll(void);
int am__open_event(void);
void am__close(int descriptor); /* -1 is fine; keeps errno */

/* Adds a descriptor to an epoll set, or changes its entry; and closes one that may be in a set. */
bool am__await(int epoll, int descriptor, uint32_t events, uint64_t tag);
void am__close_in(int epoll, int descriptor);
