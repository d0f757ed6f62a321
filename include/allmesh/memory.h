/* Buffers for zero copy: other processes on the host read them directly, which saves a copy. */
#ifndef ALLMESH_MEMORY_H
#define ALLMESH_MEMORY_H

#include "status.h"

/* Collective; sizes may differ, and may be 0. The memory is zeroed and page-aligned. It works in
 * any call, and saves the copy on this communicator and on those split from it. If one rank is
 * short of memory, the call fails on all of them, and the communicator stays usable. */
AM_API am_status am_alloc(am_comm *comm, size_t bytes, void **memory);

/* Local. Takes the communicator that allocated the memory; NULL memory is fine. */
AM_API void am_free(am_comm *comm, void *memory);

#endif
