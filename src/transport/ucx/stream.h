/* A channel as its owner sees it.
 *
 * Bytes have settled when they are in the other process's memory. So when the line ends, nothing
 * that matters is still on its way, and the stream needs no farewell of its own. */
#pragma once

#include "transport/fabric.h"

struct am__stream *stream_open(void *fabric, const struct am__fabric_end *end);
