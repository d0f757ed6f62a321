/* Feeds the reduction kernels with every rank's raw values for a range of the input, wherever they
 * lie: in headers, in exported buffers or in received chunks. One kernel call sees all ranks'
 * values of an element, so these algorithms follow the fixed tree of docs/reductions.md. */
#pragma once

#include "transport/chunk_transfer.h"

struct am__collective;

enum { AM__HOST_BOUNCE = 4096, AM__DEVICE_BOUNCE = 256 << 10 };

struct am__reducer {
    const void **inputs; /* by rank, for the kernel */
    const char **bases;  /* by rank: where its input starts, if inputs are read in place */
    double *factors;
    char *bounce; /* for what cannot be reduced where it lies; it holds a chunk too */
    bool in_place;
    struct am__view own, out;
    struct am__view peers; /* their inputs are dense and of one shape, so only the bases differ */
};

/* How much of the bounce buffer to use for a view. Only devices touch most of its pages. */
static inline size_t am__bounce_bytes(const struct am__view *view)
{
    return view->staging ? AM__DEVICE_BOUNCE : AM__HOST_BOUNCE;
}

/* With `in_place`, finds the peers' inputs in their headers or buffers. Without it, the caller
 * points `inputs` at their chunks before each am__reduce_range. */
am_status am__reducer_start(struct am__collective *call, bool in_place);

/* Reduces bytes of this rank's part of the input into `slot`, or with NULL into the output. */
void am__reduce_range(struct am__collective *call, size_t offset, size_t bytes, char *slot);
