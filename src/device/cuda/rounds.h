/* Every collective as rounds of bounded trades, over either transport.
 *
 * What lies in one piece is offered, and lands, in the program's own buffers if the transport
 * allows; the rest passes through the lane's scratch. Members need not agree on that, as chunks are
 * cut by the elements' order. A reducer reads every member's raw values, as on the CPU. */
#pragma once

#include "device/cuda/lane.h"

const char *run_rounds(struct lane *lane, struct am__device_job *job);

/* A chunk of a piece, from `at` on. */
static inline size_t bytes_at(const struct am__piece *piece, size_t at, size_t chunk)
{
    size_t length = piece->end - piece->start;
    return at < length ? am__min(length - at, chunk) : 0;
}

/* NULL unless it lies in one piece. */
static inline char *place_at(const struct am__piece *piece, size_t at)
{
    return piece->view.ndim || !bytes_at(piece, at, 1) ? NULL
                                                       : piece->view.base + piece->start + at;
}

const char *pack(struct lane *lane, char *to, const struct am__piece *from, size_t at,
                 size_t bytes);
/* Does nothing if the bytes are in their place. */
const char *unpack(struct lane *lane, const struct am__piece *to, size_t at, const char *from,
                   size_t bytes);
