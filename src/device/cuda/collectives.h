/* Every collective as steps that each exchange a bounded chunk, over either transport.
 *
 * Contiguous data is sent from and received in the program's own buffers if the transport
 * allows; the rest is packed into the communicator's scratch. Ranks need not agree on that, as
 * chunks are cut by the elements' order. A rank that reduces reads every rank's unrounded input,
 * as on the CPU. */
#pragma once

#include "device/cuda/communicator.h"

/* Enqueues comm->desc on comm->stream. */
const char *enqueue_collective(struct communicator *comm);
