/* The time that threads spend on data. The linker's --wrap leads every memcpy, non-temporal copy
 * and reduction through here. All are free unless a program sets a rate. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The bytes that a core copies, or takes in as a reduction's inputs, in a second; 0: no limit. */
extern int64_t core_bandwidth;

/* If set, these see each range that such a function, or a socket call, is about to read or has
 * written. */
extern void (*on_read)(const void *from, size_t bytes), (*on_write)(const void *to, size_t bytes);

/* The kernel's work for a send or a receive that moves so many bytes. */
void charge_socket_call(size_t bytes);

/* The memcpy for the simulated kernel, which must not lose its turn. */
void *__real_memcpy(void *to, const void *from, size_t bytes);
