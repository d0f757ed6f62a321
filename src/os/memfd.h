/* The system calls on a job's memfd: its pages, and the locks that show who is alive. */
#pragma once

#include "allmesh/status.h"

size_t am__page_bytes(void);

am_status am__memfd_create(int *file);
void am__memfd_close(int file);
/* The same for all descriptors of one file in one process, and for no other. */
am_status am__memfd_identity(int file, uint64_t *identity);
/* The most bytes that this process may give a file (ulimit -f). */
uint64_t am__memfd_limit(void);
/* The bytes that have pages. */
size_t am__memfd_backed(int file);

am_status am__memfd_map(int file, uint64_t offset, size_t bytes, void **base);
void am__memfd_unmap(void *base, size_t bytes); /* NULL is fine */
/* For a forked child: from now on its writes to a mapping are its own. */
void am__memfd_make_private(int file, uint64_t offset, size_t bytes, void *base);

/* Gives a range pages now, so that a shortage is an error here and not a SIGBUS later. */
am_status am__memfd_back(int file, uint64_t offset, size_t bytes);
/* Returns a range's pages to the system. False where the kernel cannot, as under gVisor. */
bool am__memfd_discard(int file, uint64_t offset, size_t bytes);
/* Writes zeros to a range, which gives it pages. */
bool am__memfd_zero(int file, uint64_t offset, size_t bytes);

/* Each process locks the byte with its number. The kernel drops the lock when the process ends, and
 * a forked child does not inherit it. No other thread may fork during the call. `anchor` is set to
 * NULL or to a mapping of one byte, which holds the lock until it is unmapped. */
am_status am__memfd_lock(int file, uint32_t process, void **anchor);
/* Whether another process still holds its lock. */
bool am__memfd_is_locked(int file, uint32_t process);
