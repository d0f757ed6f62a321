/* Every collective as steps that each exchange a bounded chunk, over either transport.
 *
 * Contiguous data is sent from and received in the program's own buffers if the transport
 * allows; the rest is packed into the communicator's scratch. Ranks need not agree on that, as
 * chunks are cut by the elements' order. A rank that reduces reads every rank's unrounded input,
 * as on the CPU. */
#pragma once

#include "device/cuda/communicator.h"

const char *enqueue_collective(struct communicator *comm, struct am__op_desc *desc);

/* The bytes in a chunk of a range, from `at` on. */
static inline size_t bytes_at(const struct am__view_range *range, size_t at, size_t chunk)
{
    return at < range->length ? am__min(range->length - at, chunk) : 0;
}

/* NULL unless the range is contiguous. */
static inline char *place_at(const struct am__view_range *range, size_t at)
{
    return range->view.ndim || !bytes_at(range, at, 1) ? NULL
                                                       : range->view.base + range->start + at;
}

const char *pack(struct communicator *comm, char *to, const struct am__view_range *from, size_t at,
                 size_t bytes);
/* Does nothing if the bytes are in their place. */
const char *unpack(struct communicator *comm, const struct am__view_range *to, size_t at,
                   const char *from, size_t bytes);
