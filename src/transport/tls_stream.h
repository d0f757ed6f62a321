/* A stream that is encrypted, on top of a TCP stream. */
#pragma once

#include "transport/tls_session.h"

/* The session has finished its handshake on the stream's socket. Takes over both, on failure too.
 * NULL: out of memory, or the stream is NULL. */
struct am__stream *am__tls_stream(struct am__tls *tls, struct am__stream *tcp);
