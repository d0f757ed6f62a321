/* The part of a segment from which ranks take rings and buffers, as they first need them. A rank
 * takes extents of whole pages and backs them itself, so they lie on its own NUMA node. Extents are
 * handed out in order: what is in use lies close together, and so needs few page tables. Nothing is
 * given back before the segment is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct am__link;

/* One rank's view of it. Offsets are from the start of the segment. */
struct am__slot_pool {
    size_t start;
    size_t at, end; /* what is left of this rank's latest extent */
    size_t held;    /* in all of its extents */
    bool exhausted;
};

/* The most of the pool that a rank takes, if it asks for so many bytes in all. */
size_t am__pool_share(size_t bytes);

/* Zeroed memory. `bytes` is a multiple of AM__LINE_PAIR. A shortage fails the communicator, and
 * gives NULL. */
char *am__pool_take(struct am__link *link, size_t bytes);
