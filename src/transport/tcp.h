/* The TCP transport: a stream over a connected socket. */
#pragma once

#include <stdint.h>

#include "transport/stream.h"

/* Takes over the socket, on failure too. Arming puts it in the poller once, under the tag. */
struct am__stream *am__tcp_stream(int socket, int poller, uint64_t tag);
