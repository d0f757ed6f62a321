/* Sees every load and store that machine code makes to a host's shared memory. Its pages are kept
 * inaccessible; each fault is reported, and the instruction is then run in a single step. */
#pragma once

#include "sim/kernel/process.h"

/* `address` is the first of the access. One that reads and writes counts as a write. */
void trap_accesses(const struct host *host, void (*report)(const void *address, bool writes));
void stop_trapping(void);
