/* TLS on one connection: carries the module's ciphertext to and from a socket, or a stream. One
 * thread at a time uses a session. */
#pragma once

#include "allmesh/status.h"
#include "transport/stream.h"
#include "transport/tls_module.h"

struct am__tls_context {
    const struct am__tls_module *module; /* NULL: no encryption */
    void *state;
};

struct am__tls;

am_status am__tls_load(struct am__tls_context *context, const unsigned char key[AM__TLS_KEY_BYTES]);
void am__tls_unload(struct am__tls_context *context);

/* NULL: out of memory. The socket stays the caller's to close. A session takes no more from it than
 * the records that it needs, so the socket is readable whenever another record waits. */
struct am__tls *am__tls_open(const struct am__tls_context *context, int socket, bool is_caller);
void am__tls_close(struct am__tls *tls); /* NULL is fine */

/* From now on it goes through the stream that has taken over the socket, and reads ahead. */
void am__tls_move_to_stream(struct am__tls *tls, struct am__stream *stream);

/* The rest give what recv and send would. EBADMSG means that what came was not made with this key,
 * or not in this order. */

int am__tls_handshake(struct am__tls *tls); /* 1 once it is done */

/* Bytes count as sent only once all their ciphertext is. Until then they must be offered again. */
ssize_t am__tls_send(struct am__tls *tls, const struct iovec *pieces, int count);
ssize_t am__tls_receive(struct am__tls *tls, void *to, size_t room);

/* On a socket that may or may not have a session. */
ssize_t am__send_on(int socket, struct am__tls *tls, const void *data, size_t bytes);
ssize_t am__receive_on(int socket, struct am__tls *tls, void *to, size_t room);
